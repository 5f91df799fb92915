// Shows the details of a strategy. Widgets that follow the choice listen for the event.
function choose(name) {
  for (const tab of document.querySelectorAll("[role=tab]")) tab.setAttribute("aria-selected", tab.dataset.name === name);
  for (const panel of document.querySelectorAll("[role=tabpanel]")) panel.classList.toggle("closed", panel.dataset.name !== name);
  document.dispatchEvent(new CustomEvent("choose", { detail: name }));
  drawVisible();
}

for (const tab of document.querySelectorAll("[role=tab]")) tab.addEventListener("click", () => choose(tab.dataset.name));

for (const cell of document.querySelectorAll("th.strategy")) {
  const open = () => {
    choose(cell.parentElement.dataset.name);
    document.querySelector(".tabs").scrollIntoView();
  };
  cell.tabIndex = 0;
  cell.addEventListener("click", open);
  cell.addEventListener("keydown", (event) => event.key === "Enter" && open());
}
