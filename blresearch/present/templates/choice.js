// The strategy that the reader chose: it joins the charts and tables, opens its details, and is kept in the address.
{
  const { strategies, featured, opening } = payload.widgets.choice;
  const menu = document.querySelector("nav").appendChild(Object.assign(document.createElement("select"), { id: "chosen", ariaLabel: "Chosen strategy" }));
  const made = (tag, textContent, settings) => Object.assign(document.createElement(tag), { textContent }, settings);

  // `spec` is a format of Python's, such as "+.1%".
  function cell(value, spec) {
    const element = made("td", "–");
    if (Number.isNaN(value)) return (element.dataset.csv = "[null]"), element;
    const places = Number(spec.match(/\.(\d)/)[1]);
    const style = { style: spec.endsWith("%") ? "percent" : "decimal", signDisplay: spec[0] === "+" ? "exceptZero" : "negative", useGrouping: spec.includes(",") };
    element.textContent = value.toLocaleString("en", { ...style, minimumFractionDigits: places, maximumFractionDigits: places }).replace("-", "−");
    element.dataset.value = value;
    return element;
  }

  function joinTable(block, { name, label }) {
    const { values, specs, column } = payload.joining[block.dataset.joining];
    const cells = specs.map((spec, at) => cell(exact(values)[joined.row * specs.length + at], spec));
    const table = block.querySelector("table");
    if (column) {
      table.rows[0].append(made("th", label, { scope: "col", className: "joined" }));
      // The reader may have sorted the rows since they were first listed.
      table.listed.forEach((row, at) => row.append(Object.assign(cells[at], { className: "joined" })));
    } else {
      const row = Object.assign(table.tBodies[0].insertRow(), { className: "joined" });
      row.dataset.name = name;
      row.append(made("th", "", { scope: "row" }), ...cells);
      row.cells[0].append(made("i", ""), made("span", label, { className: "name" }));
    }
  }

  function brief(strategy) {
    const box = document.getElementById("brief");
    box.hidden = !strategy.tiles;
    if (box.hidden) return;
    box.querySelector(".opener").textContent = strategy.label;
    box.querySelector("code").textContent = `blresearch report FOLDER --feature ${JSON.stringify(strategy.label)}`;
    for (const kind of ["tiles", "facts"]) {
      box.querySelector(`.${kind}`).replaceChildren(...Object.entries(strategy[kind]).flatMap(([name, text]) => [made("dt", name), made("dd", text)]));
    }
  }

  function show(name, date) {
    const at = strategies.findIndex((each) => each.name === name);
    if (at < 0) return false;
    const was = joined?.row;
    menu.selectedIndex = at;
    joined = at < featured ? null : { row: at - featured, name: strategies[at].escaped };
    for (const element of document.querySelectorAll(".joined")) element.remove();
    if (joined) for (const block of document.querySelectorAll("[data-joining]")) joinTable(block, strategies[at]);
    if (joined?.row !== was) document.querySelectorAll(".chart.joins").forEach((chart) => chart.classList.remove("drawn"));
    for (const head of document.querySelectorAll("th.strategy")) head.parentElement.classList.toggle("chosen", head.parentElement.dataset.name === name);
    for (const group of document.querySelectorAll(".tabs")) openTab(group, name);
    strategies[at].lines?.forEach((text, line) => (document.querySelectorAll("#overview dd")[line].textContent = text));
    brief(strategies[at]);
    document.dispatchEvent(new CustomEvent("chosen", { detail: { name, date } }));
    drawVisible();
    return true;
  }

  function remember() {
    const state = { strategy: strategies[menu.selectedIndex].name, date: document.getElementById("held-on").value };
    history.replaceState(null, "", `#${new URLSearchParams(state)}`);
  }

  function recall() {
    const state = new URLSearchParams(location.hash.slice(1));
    const typed = state.get("strategy");
    return show(typed, state.get("date")) || show(strategies.find((each) => each.label === typed)?.name, state.get("date"));
  }

  const choose = (name, date) => show(name, date) && remember();
  menu.append(...strategies.map((each) => new Option(each.label)));
  menu.addEventListener("change", () => choose(strategies[menu.selectedIndex].name));
  document.addEventListener("choose", ({ detail }) => (detail ? choose(detail.name, detail.date) : remember()));
  // A link to a section has done its scrolling by now.
  addEventListener("hashchange", () => recall() || remember());
  for (const table of document.querySelectorAll("[data-joining] table")) table.listed = [...table.tBodies[0].rows];
  for (const tab of document.querySelectorAll("[role=tab]")) tab.addEventListener("click", () => choose(tab.dataset.name));
  for (const head of document.querySelectorAll("th.strategy")) {
    const open = () => {
      choose(head.parentElement.dataset.name);
      document.querySelector(".tabs").scrollIntoView();
    };
    head.tabIndex = 0;
    head.addEventListener("click", open);
    head.addEventListener("keydown", (event) => event.key === "Enter" && open());
  }
  recall() || show(opening);
}
