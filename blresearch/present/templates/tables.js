function sortRows(table) {
  const heading = table.querySelector("[aria-sort]");
  if (!heading) return;
  const column = heading.cellIndex;
  const sign = heading.getAttribute("aria-sort") === "ascending" ? 1 : -1;
  const numeric = holdsNumbers(heading);
  const order = (one, other) => {
    const [a, b] = [one.cells[column], other.cells[column]];
    if (!numeric) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    // A blank goes last either way.
    const blanks = ("value" in b.dataset) - ("value" in a.dataset);
    return blanks || sign * (a.dataset.value - b.dataset.value) || 0;
  };
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(order));
}

function holdsNumbers(heading) {
  return [...heading.closest("table").tBodies[0].rows].some((row) => "value" in row.cells[heading.cellIndex].dataset);
}

function sortBy(heading) {
  const was = heading.getAttribute("aria-sort");
  for (const each of heading.parentElement.cells) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", (was ? was === "ascending" : holdsNumbers(heading)) ? "descending" : "ascending");
  sortRows(heading.closest("table"));
}

// Keeps the rows that have what was typed as one phrase, in any spacing; failing that, those with each word.
function filterRows(block) {
  const typed = block.querySelector("input[type=search]")?.value.trim() ?? "";
  const only = block.querySelector(".only:checked");
  const squeezed = (text) => text.toLowerCase().replace(/\s+/g, "");
  const rows = [...block.querySelectorAll("tbody tr")];
  const texts = rows.map((row) => squeezed(`${row.dataset.name}|${(row.closest(".numeric") ? row.cells[0] : row).textContent}`));
  const phrase = squeezed(typed);
  const words = texts.some((text) => text.includes(phrase)) ? [phrase] : typed.toLowerCase().split(/\s+/);
  rows.forEach((row, at) => {
    row.hidden = typed ? !words.every((word) => texts[at].includes(word)) : Boolean(only) && row.classList.contains("minor");
  });
  const shown = rows.filter((row) => !row.hidden).length;
  const note = block.querySelector(".filtered");
  note.hidden = shown === rows.length;
  const rule = typed ? `match “${typed}”` : only?.dataset.rule;
  note.textContent = `This table is filtered: it shows the ${shown.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows that ${rule}.`;
}

// A spreadsheet would run a text that starts like a formula, so it gets the apostrophe that marks text.
function csvField(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${(/^(\s*[=+\-@]|[\t\r])/.test(value) ? `'${value}` : value).replaceAll('"', '""')}"`;
}

function saveCsv(block) {
  const fields = (cell) => {
    if ("csv" in cell.dataset) return JSON.parse(cell.dataset.csv);
    if (cell.scope === "row") return [cell.parentElement.dataset.name];
    return ["value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent];
  };
  const lines = [...block.querySelectorAll("tr")].map((row) => `${[...row.cells].filter((cell) => !cell.hidden).flatMap(fields).map(csvField).join(",")}\r\n`);
  const link = document.createElement("a");
  // The byte-order mark tells Excel that the file is UTF-8.
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  link.download = `${block.dataset.file.replace(/[^\p{L}\p{N}.-]+/gu, "_").replace(/_$/, "")}.csv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

for (const block of document.querySelectorAll(".table")) {
  const head = block.querySelector("thead");
  for (const heading of head.rows[0].cells) heading.tabIndex = 0;
  head.addEventListener("click", ({ target }) => sortBy(target.closest("th")));
  head.addEventListener("keydown", ({ key, target }) => key === "Enter" && sortBy(target));
  block.addEventListener("input", () => filterRows(block));
  block.querySelector(".csv").addEventListener("click", () => saveCsv(block));
}
