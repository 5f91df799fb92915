// The main figures of a strategy that has no tab. details.py wrote their data.
document.addEventListener("choose", ({ detail: name }) => {
  const { headings, chart, strategies } = payload.widgets.brief;
  const [brief, strategy] = [document.getElementById("brief"), strategies.find((each) => each.name === name)];
  brief.hidden = !strategy;
  if (!strategy) return;
  const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  const list = (selector, pairs) => brief.querySelector(selector).replaceChildren(...pairs.flatMap(([heading, text]) => [element("dt", heading), element("dd", text)]));
  list(".settings", Object.entries(strategy.settings));
  list(".figures", headings.map((heading, at) => [heading, strategy.figures[at]]));
  brief.querySelector(".opener").textContent = strategy.label;
  brief.querySelector(".about").textContent = ` · ${strategy.label}`;
  brief.querySelector("code").textContent = `blresearch report RUN --feature '${strategy.label.replaceAll("'", "'\\''")}'`;
  const drawn = unpooled(chart);
  Object.assign(drawn.data[0], { y: unpooled(strategy.years), name: strategy.escaped });
  draw(brief.querySelector(".chart"), drawn);
});
