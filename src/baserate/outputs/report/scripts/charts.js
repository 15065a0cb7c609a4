// Draws each `.plot` from its `data-figure`, as it nears the screen and whenever it has changed.

const near = new Set();
const nearing = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) near[isIntersecting ? "add" : "delete"](target);
    near.forEach(draw);
  },
  { rootMargin: "400px" },
);

function drawCharts() {
  all(".plot").forEach((plot) => nearing.observe(plot));
  near.forEach(draw);
}

function forgetCharts(place) {
  for (const plot of all(".plot", place)) {
    nearing.unobserve(plot);
    near.delete(plot);
    Plotly.purge(plot);
  }
}

function draw(plot) {
  const zoom = plot.closest("[data-variants=period]") && [view.get("from"), view.get("to")];
  const stop = plot.closest(".charts").querySelector("[data-thresholds]")?.chosen;
  const [width, { color }] = [plot.clientWidth, getComputedStyle(plot)];
  const state = JSON.stringify([zoom, stop, width, color]) + plot.dataset.figure;
  if (!width || state === plot.drawn) return;
  const { data, layout } = JSON.parse(plot.dataset.figure);
  if (zoom) {
    layout.xaxis.range = layout.xaxis.range.map((whole, end) => (/^\d{4}-\d\d-\d\d/.test(zoom[end]) ? zoom[end] : whole));
    layout.dragmode = matchMedia("(pointer: fine)").matches && "zoom";
  }
  const point = data.at(-1);
  if (point.meta && stop) [point.x, point.y] = point.meta.map((name) => [stop[name]]);
  const look = { template: TEMPLATE, width, height: plot.clientHeight, font: { color }, legend: { ...layout.legend, uirevision: 1 } };
  Plotly.react(plot, data, { ...layout, ...look }, { displayModeBar: false, doubleClick: false, showTips: false });
  if (zoom && !plot.drawn) followZoom(plot);
  plot.drawn = state;
}

/** The zoom is part of the address, and so the same in every chart. */
function followZoom(plot) {
  plot.on("plotly_relayout", (changes) => {
    const [from, to] = [0, 1].map((end) => changes[`xaxis.range[${end}]`]?.slice(0, 16));
    if (from) choose({ from, to });
  });
  plot.on("plotly_doubleclick", () => choose({ from: "", to: "" }));
}

function setPrinting(isPrinting) {
  document.documentElement.classList.toggle("printing", isPrinting);
  all(".plot").forEach((plot) => (isPrinting || plot.drawn) && draw(plot));
}

addEventListener("resize", drawCharts);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
