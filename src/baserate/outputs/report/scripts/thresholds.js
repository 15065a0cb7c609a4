// A slider over the thresholds, and a table of what they give.

const OUTCOMES = [
  ["Threshold", "threshold", (value) => String(value ?? "–")],
  ["Recall", "recall", percent],
  ["Precision", "precision", percent],
  ["Alerts a day", "alerts_per_day", number],
  ["Cost a day", "cost_per_day", number],
];

function showThresholds(place) {
  const curve = JSON.parse(place.dataset.thresholds);
  const stop = (index) => Object.fromEntries(OUTCOMES.map(([, key]) => [key, curve[key][index]]));
  const gaps = curve.threshold.map((one) => Math.abs(one - parseFloat(view.get("threshold"))));
  const nearest = gaps.indexOf(Math.min(...gaps));
  const index = nearest < 0 ? curve.named[0][1] : nearest;
  place.chosen = stop(index);

  const change = ({ cost_per_day: cost }) => (cost / curve.current.cost_per_day - 1).toLocaleString("en", { style: "percent", signDisplay: "exceptZero" });
  const row = (head, figures, attributes = {}) =>
    element("tr", attributes, element("th", {}, head), ...OUTCOMES.map(([, key, format]) => element("td", {}, format(figures[key]))),
      element("td", {}, figures === curve.current || !curve.current.cost_per_day ? "" : change(figures)));
  const rows = [
    row("As decided", curve.current),
    row("Chosen", place.chosen, { class: "chosen" }),
    ...curve.named.map(([name, at]) => row(element("button", { "data-choice": "threshold", value: curve.threshold[at] }, name), stop(at))),
  ];
  const heads = ["", ...OUTCOMES.map(([title]) => title), "Change in cost"].map((title) => element("th", {}, title));
  const slider = element("input", { type: "range", max: gaps.length - 1, "aria-label": "Threshold", "aria-valuetext": place.chosen.threshold });
  patchChildren(place, [slider, table("What each threshold gives", heads, rows)]);
  place.firstChild.value = index;
}

on("input", "[data-thresholds] input", (slider) => choose({ threshold: JSON.parse(slider.parentNode.dataset.thresholds).threshold[slider.value] }));
