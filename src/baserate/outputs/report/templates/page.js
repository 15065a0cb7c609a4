"use strict";
// Shows one model at a time, follows the reader's choices, and keeps a live page up to date.

const REFRESH_MILLISECONDS = 15000;
const ROWS_AT_ONCE = 25;

let models, article, model;
let usedAt = 0;
const choices = { period: "", segment: "all", window: "", filter: "", sort: null, descending: true, rows: ROWS_AT_ONCE };

/** Charts are drawn as they near the screen, so that the verdict shows at once. */
const nearing = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "400px" },
);

function draw(figure) {
  nearing.unobserve(figure);
  figure.draw?.().then((plot) => plot.on("plotly_relayout", () => zoomTogether(plot)));
  figure.draw = null;
}

function zoomTogether(source) {
  const { range, type } = source.layout.xaxis;
  if (type !== "date") return;
  for (const plot of source.closest(".charts").querySelectorAll(".js-plotly-plot")) {
    if (String(plot.layout.xaxis.range) !== String(range)) Plotly.update(plot, {}, { "xaxis.range": [...range] });
  }
}

function clear(place) {
  place.querySelectorAll("figure").forEach((figure) => nearing.unobserve(figure));
  place.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
}

const COLUMNS = [
  { title: "Segment", key: "name", words: true },
  { title: "Verdict", key: "verdict", words: true },
  { title: "Recall", key: "recall_estimate", format: percent },
  { title: "Precision", key: "precision_estimate", format: percent },
  { title: "Positive rate", key: "positive_rate_estimate", format: percent },
  { title: "Cost per 1,000", key: "cost_per_1000_estimate", format: number },
  { title: "Decisions", key: "decisions", format: number },
  { title: "Alert rate", key: "alert_rate", format: percent },
  { title: "Labelled", key: "label_coverage", format: percent },
  { title: "Basis", key: "basis", words: true },
];

const chartedSegments = () => Object.values(model.history)[0].segments.map((one) => one.name);

function segmentCell(segments, row, { key, format }) {
  const value = segments[key][row];
  if (key === "name") {
    const show = () => {
      choose({ segment: value }, "history");
      article.querySelector("[data-part=history]").parentNode.scrollIntoView({ behavior: "smooth" });
    };
    const isCharted = chartedSegments().includes(value);
    return element("th", {}, isCharted ? element("button", { onclick: show, title: "Show over time" }, value) : value);
  }
  if (key === "verdict") return element("td", { className: "words" }, element("span", { className: `chip ${value[0]}` }, value[1]));
  if (!format) return element("td", { className: "words faint" }, value);
  const [low, high, about] = ["_shown_low", "_shown_high", "_about"].map((end) => segments[key.replace("_estimate", end)][row]);
  return element("td", {}, format(value), low < high ? element("small", {}, `${about.split(" ")[0]} ${format(low)} to ${format(high)}`) : "");
}

function segmentRows(segments) {
  const wanted = choices.filter.toLowerCase();
  const rows = [...segments.name.keys()].filter((row) => `${segments.name[row]} ${segments.verdict[row][1]}`.toLowerCase().includes(wanted));
  if (!choices.sort) return rows;
  const urgency = ([tone]) => ["unknown", "fine", "notice", "page"].indexOf(tone);
  const values = choices.sort === "verdict" ? segments.verdict.map(urgency) : segments[choices.sort];
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  const order = (one, other) => (typeof one === "string" ? byName(one, other) : one - other) * (choices.descending ? -1 : 1);
  // Undefined values come last in either direction.
  return rows.sort((one, other) => (values[one] == null) - (values[other] == null) || order(values[one], values[other]));
}

function segmentTable(segments) {
  const rows = segmentRows(segments);
  const heads = COLUMNS.map(({ title, key, words }) => {
    const isSorted = choices.sort === key;
    const onclick = () => choose({ sort: key, descending: isSorted ? !choices.descending : key !== "name" }, "segments");
    const ariaSort = isSorted ? (choices.descending ? "descending" : "ascending") : null;
    return element("th", { ariaSort, className: words ? "words" : "" }, element("button", { onclick }, title));
  });
  const body = rows.slice(0, choices.rows).map((row) => element("tr", {}, ...COLUMNS.map((column) => segmentCell(segments, row, column))));
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...heads)), element("tbody", {}, ...body));
  const more = element("button", { onclick: () => choose({ rows: 4 * choices.rows }, "segments") }, "Show more");
  const count = `${number(body.length)} of ${number(rows.length)} segments `;
  return [element("div", { className: "scroll" }, table), element("p", { className: "help" }, count, body.length < rows.length ? more : "")];
}

/** Fills a <select>, and returns what it now holds. */
function offer(name, options) {
  const select = article.querySelector(`[data-choice=${name}]`);
  select.replaceChildren(...options.map((option) => new Option(option, option, false, option === choices[name])));
  select.parentNode.hidden = options.length < 2;
  return select.value;
}

const PARTS = {
  history: () => historyCharts(model, offer("period", Object.keys(model.history)), offer("segment", chartedSegments())),
  segments: () => segmentTable(model.segments),
  curves() {
    const { reliability, thresholds, isMature } = model.curves[offer("window", Object.keys(model.curves))];
    return [reliabilityChart(reliability, model.isProbability, isMature), ...thresholdCharts(thresholds)];
  },
  features: () => (model.features.length ? model.features.map(featureChart) : [empty("This needs features, a reference and recent decisions.")]),
  vintages: () => [vintageChart(model.vintages)],
  delay: () => [delayChart(model.delay)],
};
const PART_OF_CHOICE = { period: "history", segment: "history", window: "curves", filter: "segments" };

function choose(changes, part) {
  Object.assign(choices, changes);
  const place = article.querySelector(`[data-part=${part}]`);
  if (!place) return;
  clear(place);
  place.replaceChildren(...PARTS[part]());
  place.querySelectorAll("figure").forEach((figure) => nearing.observe(figure));
}

function show() {
  const articles = [...document.querySelectorAll("article")];
  const wanted = decodeURIComponent(location.hash.slice(1));
  article = articles.find((one) => one.dataset.model === wanted) ?? articles[0];
  articles.forEach((one) => (one.hidden = one !== article));
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.model === article.dataset.model ? "page" : null;
  model = models[article?.dataset.model];
  if (!model) return;
  for (const control of article.querySelectorAll("[data-choice]")) {
    const name = control.dataset.choice;
    control.value = choices[name];
    control.oninput = () => choose({ [name]: control.value }, PART_OF_CHOICE[name]);
  }
  Object.keys(PARTS).forEach((part) => choose({}, part));
}

function load() {
  models = JSON.parse(document.getElementById("data").textContent);
  show();
}

async function refresh() {
  const response = await fetch(location.href).catch(() => null);
  document.getElementById("stale").hidden = Boolean(response?.ok);
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const old of document.querySelectorAll("details")) {
    const same = fresh.getElementById(old.id);
    if (same) same.open = old.open;
  }
  const [main, scrolled] = [document.querySelector("main"), scrollY];
  clear(main);
  main.replaceWith(fresh.querySelector("main"));
  load();
  scrollTo(0, scrolled);
}

async function keepFresh() {
  const isInUse = Date.now() - usedAt < REFRESH_MILLISECONDS;
  try {
    if (!document.hidden && !isInUse) await refresh();
  } finally {
    setTimeout(keepFresh, REFRESH_MILLISECONDS);
  }
}

load();
for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => (usedAt = Date.now()));
addEventListener("hashchange", show);
addEventListener("beforeprint", () => article?.querySelectorAll("figure").forEach(draw));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);
if ("live" in document.body.dataset) setTimeout(keepFresh, REFRESH_MILLISECONDS);
