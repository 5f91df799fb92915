// A browser prints charts as they stand. So the page first takes the paper's width, and draws them at that.
function layOut(printing) {
  document.body.classList.toggle("printing", printing);
  // A page that must fit one sheet, whose height over width is --sheet, widens until it does.
  const main = document.querySelector("main");
  const sheet = Number(getComputedStyle(main).getPropertyValue("--sheet"));
  for (let width = 930; sheet; width += 30) {
    main.style.setProperty("--width", width);
    if (main.offsetHeight <= sheet * width) break;
  }
  if (printing) undrawn().forEach(drawStored);
  document.querySelectorAll(".chart.drawn").forEach(fit);
  for (const table of document.querySelectorAll(".sheet table")) {
    table.style.zoom = "";
    const room = table.parentElement.clientWidth;
    if (printing && table.offsetWidth > room) table.style.zoom = (0.99 * room) / table.offsetWidth;
  }
}

addEventListener("beforeprint", () => layOut(true));
addEventListener("afterprint", () => layOut(false));
