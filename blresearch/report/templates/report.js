"use strict";
const charts = JSON.parse(document.getElementById("charts").textContent);
// Plotly would otherwise offer a button that uploads the chart.
const config = { displaylogo: false, showSendToCloud: false, modeBarButtonsToRemove: ["select2d", "lasso2d"] };
const resizing = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    if (contentRect.width && Math.abs(contentRect.width - target._fullLayout.width) > 1) Plotly.Plots.resize(target);
  }
});

// One chart at a time, so that the page can be read while the rest are drawn. A hidden one has no width yet.
async function drawVisible() {
  for (const element of document.querySelectorAll(".chart")) {
    if (element.data || !element.offsetWidth) continue;
    const { data, layout } = charts[element.dataset.chart];
    await Plotly.newPlot(element, data, layout, config);
    element.classList.add("drawn");
    resizing.observe(element);
    await new Promise((resolve) => setTimeout(resolve));
  }
}

const tabs = document.querySelectorAll("[role=tab]");
for (const tab of tabs) {
  tab.addEventListener("click", () => {
    for (const each of tabs) {
      each.setAttribute("aria-selected", each === tab);
      document.getElementById(each.getAttribute("aria-controls")).hidden = each !== tab;
    }
    drawVisible();
  });
}

function sortBy(heading) {
  const table = heading.closest("table");
  const column = heading.cellIndex;
  const numeric = column > 0 && table.classList.contains("numeric");
  const was = heading.getAttribute("aria-sort");
  const sign = (was ? was === "ascending" : numeric) ? -1 : 1;
  const order = (one, other) => {
    const [a, b] = [one.cells[column], other.cells[column]];
    if (!numeric) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    // A blank goes last either way.
    const blanks = ("value" in b.dataset) - ("value" in a.dataset);
    return blanks || sign * (a.dataset.value - b.dataset.value) || 0;
  };
  for (const each of heading.parentElement.cells) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(order));
}

for (const heading of document.querySelectorAll("thead th")) {
  heading.tabIndex = 0;
  heading.addEventListener("click", () => sortBy(heading));
  heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading));
}

for (const input of document.querySelectorAll("input[type=search]")) {
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    for (const row of input.nextElementSibling.querySelectorAll("tbody tr")) {
      const text = (row.closest(".numeric") ? row.cells[0] : row).textContent.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  });
}

setTimeout(drawVisible);
