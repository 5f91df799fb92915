// Each group of tabs shows one panel. A name that the group lacks closes them all.
function openTab(group, name) {
  for (const tab of group.querySelectorAll("[role=tab]")) tab.setAttribute("aria-selected", tab.dataset.name === name);
  for (const panel of group.querySelectorAll("[role=tabpanel]")) panel.classList.toggle("closed", panel.dataset.name !== name);
}

for (const tab of document.querySelectorAll("[role=tab]")) {
  tab.addEventListener("click", () => {
    openTab(tab.closest(".tabs"), tab.dataset.name);
    drawVisible();
  });
}
