// A browser prints charts as they stand. So the page first takes the paper's width, and draws them at that.
function layOut(printing) {
  document.body.classList.toggle("printing", printing);
  if (printing) undrawn().forEach(drawStored);
  document.querySelectorAll(".chart.drawn").forEach(fit);
  for (const table of document.querySelectorAll(".sheet table")) {
    table.style.zoom = "";
    const room = table.parentElement.clientWidth;
    if (printing && table.offsetWidth > room) table.style.zoom = (0.99 * room) / table.offsetWidth;
  }
  document.body.style.setProperty("--height", document.querySelector("main").offsetHeight);
}

addEventListener("beforeprint", () => layOut(true));
addEventListener("afterprint", () => layOut(false));
