// The date chooser. report/weights.py wrote its data.
{
  const { assets, labels, layout, strategies } = payload.widgets.holdings;
  const section = document.getElementById("holdings");
  const [who, when, slider, earlier, later] = ["held-by", "held-on", "held-slider", "earlier", "later"].map((id) => document.getElementById(id));
  const block = section.querySelector(".table");
  const BARS = 15;
  const DUST = 1e-9;
  let strategy;

  const counted = (number, word) => `${number.toLocaleString("en")} ${word}${number === 1 ? "" : "s"}`;
  const sized = (value) => Math.abs(value) > DUST;
  const on = (row, matrix) => exact(matrix).subarray(row * assets.length, (row + 1) * assets.length);
  const choose = (detail) => document.dispatchEvent(new CustomEvent("choose", { detail }));
  const total = (values) => values.reduce((sum, value) => sum + value, 0);

  function percent(value, signed = false) {
    if (Number.isNaN(value)) return "–";
    const digits = (100 * Math.abs(value)).toFixed(2);
    return `${Number(digits) === 0 ? "" : value < 0 ? "−" : signed ? "+" : ""}${digits}%`;
  }

  // The figures of one decision, each by asset. Those that the strategy does not have are absent.
  function decision(row) {
    const found = {};
    for (const key of ["weight", "benchmark", "prior", "posterior", "trade"]) if (strategy[key]) found[key] = on(row, strategy[key]);
    if (found.benchmark) found.active = found.weight.map((weight, asset) => weight - found.benchmark[asset]);
    return found;
  }

  // The assets with the largest `sizes`, of both signs if there are both, in falling order of `values`.
  function largest(sizes, values = sizes) {
    const ranked = [...assets.keys()].filter((asset) => sized(sizes[asset])).sort((a, b) => Math.abs(sizes[b]) - Math.abs(sizes[a]));
    const ofEachSign = [1, -1].flatMap((sign) => ranked.filter((asset) => sign * sizes[asset] > 0).slice(0, BARS / 3));
    return [...new Set([...ofEachSign, ...ranked])].slice(0, BARS).sort((a, b) => values[b] - values[a]);
  }

  function marks(shown, values, name, look) {
    const hover = { hovertext: shown.map((asset) => labels[asset]), hovertemplate: "%{hovertext}: %{x:.2%}" };
    return { x: shown.map((asset) => values[asset]), y: [...shown.keys()], name, mode: "markers", ...hover, ...look };
  }

  function bars(shown, values, name) {
    return marks(shown, values, name, { type: "bar", orientation: "h", showlegend: false, marker: { color: shown.map((asset) => (values[asset] < 0 ? "#c93c4b" : "#14917a")) } });
  }

  function plot(key, shown, data, words) {
    const figure = section.querySelector(`.held_${key}`);
    figure.hidden = !data;
    if (!data) return () => {};
    figure.querySelector(".words").textContent = words;
    const rows = Math.min(BARS, assets.length);
    const own = structuredClone(layout);
    Object.assign(own.xaxis, { tickformat: ",~%", rangemode: "tozero", fixedrange: true });
    Object.assign(own.yaxis, { tickvals: [...shown.keys()], ticktext: shown.map((asset) => labels[asset]), range: [Math.max(shown.length, Math.min(rows, 10)) - 0.4, -0.6], zeroline: false, showgrid: key === "posterior", fixedrange: true });
    Object.assign(own, { height: 90 + 18 * Math.max(rows, 5), showlegend: data.length > 1 });
    // Drawing waits until every figure is shown or hidden, as that sets their widths.
    return () => draw(figure.querySelector(".chart"), { data, layout: own });
  }

  function drawCharts({ weight, benchmark, active, prior, posterior, trade }) {
    const some = (shown, values) => (shown.length ? `${shown.length} of ${values.filter(sized).length.toLocaleString("en")}` : "None on this date");
    const held = largest(weight);
    const tick = { marker: { symbol: "line-ns-open", size: 14, color: "#1c2430", line: { width: 2 } } };
    const tilted = active ? largest(active) : [];
    const traded = largest(trade);
    const moves = prior && posterior.map((mean, asset) => mean - prior[asset]);
    const moved = moves?.some(sized);
    const viewed = posterior ? largest(moved ? moves : posterior, posterior) : [];
    const ring = { marker: { color: "white", size: 12, line: { color: "#5b6675", width: 1.5 } } };
    const links = () => ({ x: viewed.flatMap((asset) => [prior[asset], posterior[asset], null]), y: viewed.flatMap((_, at) => [at, at, null]), mode: "lines", line: { color: "#a9b2bf" }, hoverinfo: "skip", showlegend: false });
    const means = posterior && [...(prior ? [links(), marks(viewed, prior, "prior", ring)] : []), marks(viewed, posterior, prior ? "posterior" : "expected", { marker: { color: "#1f66c1", size: 9 } })];
    [
      plot("weight", held, [bars(held, weight, "weight"), ...(benchmark ? [marks(held, benchmark, "benchmark", tick)] : [])], `${some(held, weight)}.`),
      plot("active", tilted, active && [bars(tilted, active, "active")], active && `${some(tilted, active)}, against ${strategy.against}.`),
      plot("posterior", viewed, means, `A year, over cash. ${moved ? "The assets that the views moved most." : prior ? "No view moved them on this date." : "The largest in size."}`),
      plot("trade", traded, [bars(traded, trade, "trade")], `${some(traded, trade)}. Sales lie to the left.`),
    ].forEach((paint) => paint());
  }

  function fillTable(figures, decided) {
    const views = Object.values(strategy.views).map((matrix) => on(decided, matrix));
    const causes = on(decided, strategy.cause);
    const last = block.querySelector("thead th:last-child");
    for (const old of block.querySelectorAll("th.view")) old.remove();
    for (const textContent of Object.keys(strategy.views)) last.before(Object.assign(document.createElement("th"), { scope: "col", className: "view", tabIndex: 0, textContent }));
    last.hidden = !causes.some(Boolean);
    const headings = [...block.querySelectorAll("[data-key]")];
    for (const heading of headings) heading.hidden = !figures[heading.dataset.key];
    const known = [...assets.keys()].filter((asset) => Object.values(figures).some((values) => values[asset]));
    const rows = known.sort((a, b) => figures.weight[b] - figures.weight[a]).map((asset) => {
      const row = document.createElement("tr");
      row.dataset.name = assets[asset];
      row.classList.toggle("minor", !sized(figures.weight[asset]) && !sized(figures.trade[asset]));
      const name = row.appendChild(Object.assign(document.createElement("th"), { scope: "row" }));
      name.append(Object.assign(document.createElement("span"), { className: "name", textContent: assets[asset] }));
      const add = (value, signed, hidden = false) => {
        const cell = Object.assign(row.insertCell(), { hidden, textContent: percent(value, signed) });
        if (Number.isNaN(value)) cell.dataset.csv = "[null]";
        else cell.dataset.value = value;
        cell.className = { "+": "gain", "−": "loss" }[cell.textContent[0]] ?? "";
      };
      for (const { dataset, hidden } of headings) add(hidden ? NaN : figures[dataset.key][asset], ["active", "trade"].includes(dataset.key), hidden);
      for (const values of views) add(values[asset], true);
      Object.assign(row.insertCell(), { hidden: last.hidden, textContent: strategy.causes[causes[asset]] });
      return row;
    });
    block.querySelector("tbody").replaceChildren(...rows);
    sortRows(block.querySelector("table"));
    filterRows(block);
  }

  function summary({ weight, active, trade }, row) {
    const shorts = weight.filter((each) => each < -DUST).length;
    const [long, short] = [1, -1].map((sign) => percent(total(weight.map((each) => Math.max(sign * each, 0)))));
    const sides = shorts ? `, ${shorts} of them short: ${long} of its wealth long and ${short} short` : ` and ${percent(1 - total(weight))} in cash`;
    const held = counted(weight.filter(sized).length, "position") + sides;
    const share = active ? ` Its active share against ${strategy.against} was ${percent(total(active.map(Math.abs)) / 2)}.` : "";
    const [bought, sold] = [1, -1].map((sign) => percent(total(trade.map((each) => Math.max(sign * each, 0)))));
    const traded = trade.some(Number.isNaN) ? "The run ends before this trade." : `At the close of ${strategy.tradeDates[row]} it bought ${bought} of its wealth and sold ${sold}.`;
    const limits = strategy.limits[row] && ` Limits that bound: ${strategy.limits[row]}.`;
    return `On ${strategy.dates[row]}, '${strategy.label}' chose ${held}.${share} ${traded}${limits}`;
  }

  function show(row) {
    when.selectedIndex = slider.value = row;
    [earlier.disabled, later.disabled] = [row === 0, row === strategy.dates.length - 1];
    const figures = decision(row);
    for (const about of section.querySelectorAll(".about")) about.textContent = ` · ${strategy.label}, ${strategy.dates[row]}`;
    block.dataset.file = `holdings ${strategy.label} ${strategy.dates[row]}`;
    document.getElementById("held-summary").textContent = summary(figures, row);
    fillTable(figures, row);
    drawCharts(figures);
  }

  // Shows a strategy's last decision up to a date.
  function open(name, date) {
    const found = strategies.find((each) => each.name === name);
    if (!found && strategy) return;
    strategy = found ?? strategies[0];
    const { dates, decisions } = strategy;
    who.selectedIndex = strategies.indexOf(strategy);
    when.replaceChildren(...dates.map((each) => new Option(each)));
    slider.max = dates.length - 1;
    document.getElementById("held-note").textContent =
      dates.length < decisions ? `To stay small, this page has ${dates.length} of the ${counted(decisions, "decision")} of this strategy: the latest, and the others evenly spaced. The run's tables have them all.` : "";
    show(Math.max(dates.findLastIndex((each) => each <= date), 0));
  }

  who.append(...strategies.map((each) => new Option(each.label)));
  who.addEventListener("change", () => choose({ name: strategies[who.selectedIndex].name }));
  const move = (row) => (show(row), choose());
  when.addEventListener("change", () => move(when.selectedIndex));
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  slider.addEventListener("change", () => choose());
  earlier.addEventListener("click", () => move(when.selectedIndex - 1));
  later.addEventListener("click", () => move(when.selectedIndex + 1));
  document.addEventListener("chosen", ({ detail }) => open(detail.name, detail.date || when.value || "9999"));
  document.addEventListener("pick", ({ target, detail }) => {
    if (!target.closest(".stacked, .largest") || matchMedia("(pointer: coarse)").matches) return;
    choose({ name: target.closest("[role=tabpanel]").dataset.name, date: detail.x });
    section.scrollIntoView();
  });
}
