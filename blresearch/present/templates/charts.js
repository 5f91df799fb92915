// Plotly would otherwise offer a button that uploads the chart.
const config = { displaylogo: false, showSendToCloud: false, modeBarButtonsToRemove: ["select2d", "lasso2d"] };

function fit(element) {
  const width = element.clientWidth;
  if (width && Math.abs(width - element._fullLayout.width) > 1) Plotly.relayout(element, { width });
}

const resizing = new ResizeObserver((entries) => {
  if (!matchMedia("print").matches) for (const { target } of entries) fit(target);
});

// Plotly has finished drawing by the time that this returns, which printing relies on.
function draw(element, { data, layout }) {
  const first = !element.data;
  Plotly.react(element, data, { ...layout, width: element.clientWidth }, config);
  element.classList.add("drawn");
  if (!first) return;
  resizing.observe(element);
  element.on("plotly_click", ({ points }) => element.dispatchEvent(new CustomEvent("pick", { bubbles: true, detail: points[0] })));
  // Plotly never hears of a touch, so a swipe scrolls the page. A tap still reaches it, as a click.
  element.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
}

// A hidden chart has no width yet, and waits until it is shown.
function undrawn() {
  return [...document.querySelectorAll("[data-chart]:not(.drawn)")].filter((element) => element.clientWidth);
}

// The chosen strategy, unless it is in every chart already: its `name`, and its `row` in a trace's `meta`.
let joined = null;

function drawStored(element) {
  const chart = unpooled(payload.charts[element.dataset.chart]);
  const spare = chart.data.find((trace) => trace.meta);
  element.classList.toggle("joins", Boolean(spare));
  if (spare && joined) {
    for (const [side, { dtype, shape, bdata }] of Object.entries(spare.meta)) {
      const length = Number(shape.split(",")[1]);
      spare[side] = new (dtype === "f4" ? Float32Array : Float64Array)(bytesOf(bdata).buffer).slice(joined.row * length, (joined.row + 1) * length);
    }
    Object.assign(spare, { name: joined.name, visible: true });
  }
  delete spare?.meta;
  draw(element, chart);
}

// One chart at a time, the nearest first, so that the page can be read while the rest are drawn.
async function drawVisible() {
  const distance = (element) => Math.abs(element.getBoundingClientRect().top);
  for (let waiting = undrawn(); waiting.length; waiting = undrawn()) {
    drawStored(waiting.reduce((one, other) => (distance(other) < distance(one) ? other : one)));
    await new Promise((resolve) => setTimeout(resolve));
  }
}
