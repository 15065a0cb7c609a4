"use strict";
// Each chart is a function of the data, and returns a <figure>.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const number = (value) =>
  value == null ? "–" : value.toLocaleString("en", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
const percent = (value) => (value == null ? "–" : `${number(100 * value)}%`);
const highest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);
const empty = (text) => element("p", { className: "empty" }, text);
// Plotly reads some HTML in its texts.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
// Without a zone, so that Plotly shows UTC wherever the page is read.
const date = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 19);

function colour(name, opacity = 1) {
  const probe = document.body.appendChild(element("i", { style: `color: var(--${name})` }));
  const rgb = getComputedStyle(probe).color;
  probe.remove();
  return rgb.replace("rgb(", "rgba(").replace(")", `, ${opacity})`);
}

const captioned = (title, subtitle, ...content) =>
  element("figure", {}, element("figcaption", {}, title, " ", element("small", {}, subtitle)), ...content);

/** The figure has a `draw` method, to be called once it is in the page. */
function chart(title, subtitle, traces, { x = {}, y = {}, tall = false, help = "", ...layout }) {
  const plot = element("div", { className: tall ? "plot tall" : "plot", role: "img", ariaLabel: title });
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true, fixedrange: true, ticklabelstandoff: 3 };
  const style = {
    margin: { t: 8, r: 14, b: 24, l: 46 },
    font: { family: "system-ui, sans-serif", size: 11, color: colour("faint") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("ink") } },
    showlegend: false,
    dragmode: false,
    xaxis: { ...axis, ...x },
    yaxis: { ...axis, ...y },
  };
  const figure = captioned(title, subtitle, plot, help && element("p", { className: "help" }, help));
  figure.draw = () => Plotly.newPlot(plot, traces, { ...style, ...layout }, { displayModeBar: false, responsive: true });
  return figure;
}

const SETTLED_SHARE = 0.9;
const PERCENT = { tickformat: ".3~p", hoverformat: ".3~p" };
const NUMBER = { tickformat: ",.4~r", hoverformat: ",.4~r" };
const titled = (text) => ({ title: { text, standoff: 6 } });

/** Lines break where a period has no decisions. */
function withGaps(rows, step) {
  const places = rows.start.flatMap((start, row) => (start - rows.start[row - 1] > step ? [null, row] : [row]));
  const x = places.map((row, place) => date(row == null ? rows.start[places[place - 1]] + step : rows.start[row]));
  return [x, (name) => places.map((row) => (row == null ? null : rows[name][row]))];
}

/** One closed outline for each unbroken stretch of an interval. */
function band(x, low, high, fillcolor) {
  const outline = { x: [], y: [] };
  for (let first = 0, end = 0; first < x.length; first = ++end) {
    while (low[end] != null && high[end] != null) end++;
    outline.x.push(...x.slice(first, end), ...x.slice(first, end).reverse(), null);
    outline.y.push(...low.slice(first, end), ...high.slice(first, end).reverse(), null);
  }
  return { ...outline, mode: "none", fill: "toself", fillcolor, hoverinfo: "skip" };
}

function historyCharts(model, period, segment) {
  const { step, segments } = model.history[period];
  const rows = segments.find((one) => one.name === segment) ?? segments[0];
  if (!rows) return [empty("No decisions yet.")];
  const [x, column] = withGaps(rows, step);
  const [first, last] = [rows.start[0] - step / 2, rows.start.at(-1) + step];
  const incidents = model.incidents.filter((one) => rows.name === "all" || [rows.name, "all"].includes(one.segment));
  const shade = (from, until, fillcolor) => ({
    type: "rect", yref: "paper", x0: date(Math.max(from, first)), x1: date(Math.max(until, first)), y0: 0, y1: 1,
    fillcolor, line: { width: 0 }, layer: "below",
  });
  const shapes = [shade(Math.min(model.matureBefore, last), last, colour("observed", 0.13))];
  if (model.reference) shapes.push(shade(...model.reference, colour("fine", 0.08)));
  const tones = { page: colour("page"), notice: colour("notice") };
  const marks = {
    x: incidents.map((one) => date(one.at)),
    y: incidents.map(() => 0.5),
    yaxis: "y2",
    cliponaxis: false,
    mode: "markers",
    marker: { symbol: "triangle-down", size: 9, color: incidents.map((one) => tones[one.severity]) },
    text: incidents.map((one) => plain(`${one.kind} in ${one.segment}`)),
    hovertemplate: "%{text}<extra></extra>",
  };
  const notes = {
    ...marks,
    x: model.notes.map((one) => date(one.at)),
    y: model.notes.map(() => 0.5),
    marker: { symbol: "diamond", size: 8, color: colour("estimate") },
    text: model.notes.map((one) => plain(one.text)),
  };
  // A point between two gaps has no line to show it.
  const line = (name, y, color, style = {}) => ({
    x, y, name, mode: "lines+markers",
    line: { color, width: x.length > 150 ? 1 : 1.8, ...style },
    marker: { color, size: y.map((_, at) => (y[at - 1] == null && y[at + 1] == null ? 5 : 0)), line: { width: 0 }, opacity: 1 },
  });
  const over = (title, format, traces, most) =>
    chart(title, `by ${period}`, [...traces, marks, notes], {
      x: { type: "date", range: [date(first), date(last)], fixedrange: false, showgrid: false, nticks: 7 },
      y: { ...format, range: [0, 1.08 * most || 1], domain: [0, 0.93], nticks: 6 },
      yaxis2: { visible: false, domain: [0.93, 1], range: [0, 1], fixedrange: true, anchor: "x" },
      shapes,
      hovermode: "x unified",
      dragmode: matchMedia("(pointer: fine)").matches && "zoom",
    });
  const estimated = (title, name, format) => {
    const [low, high, about] = ["shown_low", "shown_high", "about"].map((part) => column(`${name}_${part}`));
    // A stretch reaches to the next point, so that the two kinds of band meet.
    const stretches = (ofModel) => low.map((one, at) => ([at, at - 1].some((near) => about[near] && (about[near] === "model") === ofModel) ? one : null));
    const show = format === PERCENT ? percent : number;
    // Early labels can put "so far" at many times the truth, so that line may leave the chart.
    const typical = highest(column(`${name}_estimate`)) || highest(column(name));
    const most = Math.min(highest(high), 1.5 * typical || Infinity) || typical;
    return over(title, format, [
      band(x, stretches(true), high, colour("model", 0.22)),
      band(x, stretches(false), high, colour("estimate", 0.2)),
      line("so far", column(name), colour("observed"), { dash: "dot" }),
      {
        ...line("estimate", column(`${name}_estimate`), colour("estimate")),
        text: low.map((one, at) => (one < high[at] ? `(${about[at]} ${show(one)} to ${show(high[at])})` : "")),
        hovertemplate: "%{y} %{text}",
      },
    ], name === "recall" ? 1 : most);
  };
  const counted = (title, name, format) => over(title, format, [line(title, column(name), colour("ink", 0.7))], highest(column(name)));
  return [
    estimated("Recall", "recall", PERCENT),
    estimated("Precision", "precision", PERCENT),
    estimated("Positive rate", "positive_rate", PERCENT),
    estimated("Cost per 1,000 decisions", "cost_per_1000", NUMBER),
    counted("Alert rate", "alert_rate", PERCENT),
    counted(period === "hour" ? "Decisions" : "Decisions a day", "decisions", NUMBER),
  ];
}

const guide = (x, y) => ({ x, y, mode: "lines", line: { color: colour("observed"), width: 1, dash: "dash" }, hoverinfo: "skip" });
const point = (x, y, text, tone, textposition) => ({
  x: [x], y: [y], text: [text], mode: "markers+text", textposition, cliponaxis: false,
  marker: { size: 9, color: colour(tone) }, textfont: { color: colour(tone) }, hoverinfo: "skip",
});

function reliabilityChart(bins, isProbability, isMature) {
  const title = "Reliability";
  if (!isProbability) return captioned(title, "", empty("The scores are not probabilities, so calibration is withheld."));
  // Logarithmic axes resolve rare events, but have no place for a bin without positives.
  const seen = [...bins.counted.keys()].filter((row) => bins.positives[row] > 0 && bins.mean_score[row] > 0);
  if (!seen.length) return captioned(title, "", empty("No positives are known in this window."));
  // Where negatives show only at the horizon, a young bin would read as 100% positive.
  const rows = seen.filter((row) => isMature || bins.counted[row] >= SETTLED_SHARE * bins.decisions[row]);
  const [scores, rates] = ["mean_score_estimate", "positive_rate_estimate"].map((name) => seen.map((row) => bins[name][row]));
  const column = (name) => rows.map((row) => bins[name][row]);
  const [score, rate] = [column("mean_score"), column("positive_rate")];
  const least = Math.min(...scores, ...rates, 0.2) / 2.5;
  const axis = { type: "log", range: [Math.log10(least), 0.08], dtick: 1, ...PERCENT };
  const sizes = column("counted").map((count) => 4 + 1.6 * Math.log10(count));
  const traces = [
    guide([least, 1], [least, 1]),
    {
      x: score, y: rate, mode: "markers",
      marker: { size: sizes, color: colour("observed"), opacity: 1, line: { width: 0 } },
      error_y: {
        array: column("positive_rate_ci_high").map((high, at) => high - rate[at]),
        arrayminus: column("positive_rate_ci_low").map((low, at) => rate[at] - low),
        color: colour("observed"), thickness: 1, width: 0,
      },
      text: rows.map((row) => `${number(bins.positives[row])} positives of ${number(bins.counted[row])} known`),
      hovertemplate: "score %{x}, positive %{y}<br>%{text}<extra></extra>",
    },
    {
      x: scores, y: rates, mode: "lines", line: { color: colour("estimate"), width: 2 },
      text: seen.map((row) => number(bins.decisions[row])),
      hovertemplate: "score %{x}, estimated positive %{y}<br>%{text} decisions<extra></extra>",
    },
  ];
  return chart(title, "on the diagonal is calibrated", traces, {
    x: { ...axis, ...titled("mean score") },
    y: { ...axis, ...titled("positive rate") },
    tall: true,
    help: "The line allows for labels to come. Dots are bins whose labels are in, sized by count, with 95% intervals for the model.",
  });
}

function thresholdCharts(curve) {
  const titles = ["Precision against recall", "Cost by threshold"];
  if (!curve) return titles.map((title) => captioned(title, "", empty("This needs both positives and negatives.")));
  const text = curve.threshold.map(
    (one, at) => `threshold ${number(one)}<br>recall ${percent(curve.recall[at])}, precision ${percent(curve.precision[at])}` +
      `<br>${number(curve.alerts_per_day[at])} alerts and a cost of ${number(curve.cost_per_day[at])} a day`,
  );
  const line = { mode: "lines", line: { color: colour("estimate"), width: 2 }, text, hovertemplate: "%{text}<extra></extra>" };
  const { current, cost_per_day: costs, threshold } = curve;
  const best = costs.indexOf(Math.min(...costs));
  const ceiling = 1.15 * Math.max(costs.at(-1), current.cost_per_day, 1.5 * costs[best]);
  const shown = threshold.filter((_, at) => costs[at] <= ceiling);
  const unit = { range: [0, 1.03], tickformat: ".0%" };
  return [
    chart(titles[0], "", [
      guide([0, 1], [curve.precision[0], curve.precision[0]]),
      { x: curve.recall, y: curve.precision, ...line },
      point(current.recall, current.precision, "as decided", "ink", current.recall > 0.75 ? "bottom left" : "top right"),
    ], {
      x: { ...unit, ...titled("recall") },
      y: { ...unit, ...titled("precision") },
      tall: true,
      help: `The dashed line is chance: the positive rate, ${percent(curve.precision[0])}. Labels to come are allowed for.`,
    }),
    chart(titles[1], "", [
      guide([shown[0], shown.at(-1)], [current.cost_per_day, current.cost_per_day]),
      { x: threshold, y: costs, ...line },
      point(threshold[best], costs[best], "least cost", "fine", "bottom right"),
    ], {
      x: { range: [shown[0], shown.at(-1)], ...titled("threshold") },
      y: { range: [0, ceiling], ...NUMBER, ...titled("cost a day") },
      tall: true,
      help: `The dashed line is the cost as decided, ${number(current.cost_per_day)} a day. ` +
        `The least is ${number(costs[best])}, at a threshold of ${number(threshold[best])}.`,
    }),
  ];
}

function featureChart(feature) {
  // By position, as two bins may have the same short name.
  const x = [...feature.bins.keys()];
  const bars = (name, y, tone) => ({
    x, y, name, type: "bar", marker: { color: colour(tone), line: { width: 0 } },
    customdata: feature.bins.map(plain), hovertemplate: `%{customdata}: %{y} (${name})<extra></extra>`,
  });
  const distances = `PSI ${feature.psi.toFixed(3)}, Jensen-Shannon ${feature.jensen_shannon.toFixed(3)}`;
  const ticktext = feature.bins.map((bin) => plain(bin.length > 12 ? `${bin.slice(0, 11)}…` : bin));
  const figure = chart(feature.name, "", [bars("reference", feature.reference, "observed"), bars("now", feature.current, "estimate")], {
    x: { tickvals: x, ticktext, showgrid: false, tickangle: x.length > 5 ? -40 : 0 },
    y: { ...PERCENT, nticks: 5 },
    help: distances,
  });
  if (feature.named) figure.firstChild.append(" ", element("span", { className: "chip notice" }, "moved"));
  return figure;
}

function delayChart(curves) {
  const title = "Label delay";
  if (!curves.length) return captioned(title, "", empty("No delay has been learned yet."));
  const inDays = curves[0].age_hours.at(-1) > 72;
  const traces = curves.map((curve) => ({
    x: curve.age_hours.map((hours) => (inDays ? hours / 24 : hours)), y: curve.share, name: plain(curve.name), mode: "lines",
    line: { width: 2, dash: curve.name.startsWith("negative") ? "dot" : "solid" },
  }));
  return chart(title, "share labelled, by class and action", traces, {
    x: { rangemode: "tozero", hoverformat: ".3~r", ...titled(`${inDays ? "days" : "hours"} since the decision`) },
    y: { range: [0, 1.04], ...PERCENT },
    tall: true,
    showlegend: true,
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    colorway: ["observed", "estimate", "notice", "fine", "page", "ink"].map((name) => colour(name)),
    hovermode: "x unified",
  });
}

function vintageChart(vintages) {
  const title = "Vintages";
  if (!vintages.length) return captioned(title, "", empty("No approval has an outcome to come."));
  const tones = ["estimate", "notice", "fine", "model", "page", "ink"];
  const traces = vintages.toReversed().flatMap((one, back) => {
    const tone = (opacity) => colour(tones[back % tones.length], back < tones.length ? opacity : opacity / 3);
    const line = { x: one.age_days, name: one.name, legendgroup: one.name, mode: "lines" };
    const text = one.bad_rate_low.map((low, at) => (low < one.bad_rate_high[at] ? `(final count ${percent(low)} to ${percent(one.bad_rate_high[at])})` : ""));
    return [
      { ...band(one.age_days, one.bad_rate_low, one.bad_rate_high, tone(0.1)), legendgroup: one.name, showlegend: false },
      { ...line, y: one.bad_rate_estimate, line: { color: tone(1), width: 1.5, dash: "dot" }, text, hovertemplate: "%{y} %{text}", showlegend: false },
      { ...line, y: one.bad_rate, line: { color: tone(1), width: 2 }, hoverinfo: "skip" },
    ];
  });
  return chart(title, "share gone bad, by month of decision", traces, {
    x: { rangemode: "tozero", ...titled("days since the decision") },
    y: { rangemode: "tozero", ...PERCENT },
    tall: true,
    showlegend: true,
    hovermode: "x unified",
    help: "Dotted lines are forecasts, with 95% intervals for the final count.",
  });
}
