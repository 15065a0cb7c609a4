// The table of segments. A monitor filters and sorts it, and a file's is done here.

const COLUMNS = [
  { title: "Segment", key: "name" },
  { title: "Verdict", key: "need" },
  { title: "Recall", key: "recall", format: percent },
  { title: "Precision", key: "precision", format: percent },
  { title: "Positive rate", key: "positive_rate", format: percent },
  { title: "Cost per 1,000", key: "cost_per_1000", format: number },
  { title: "Decisions", key: "decisions", format: number },
  { title: "Alert rate", key: "alert_rate", format: percent },
  { title: "Labelled", key: "label_coverage", format: percent },
  { title: "Basis", key: "basis" },
];

function rowsInOrder(segments) {
  const [wanted, sort] = [(view.get("filter") ?? "").toLowerCase(), view.get("sort") ?? ""];
  const rows = [...segments.name.keys()].filter((row) => `${segments.name[row]} ${segments.verdict[row]}`.toLowerCase().includes(wanted));
  const column = COLUMNS.find(({ key }) => [key, `-${key}`].includes(sort));
  if (!column) return rows;
  const [values, byName] = [segments[column.key], new Intl.Collator("en", { numeric: true }).compare];
  const order = (one, other) => (typeof one === "string" ? byName(one, other) : one - other) * (sort === column.key ? 1 : -1);
  // Undefined values come last in either direction.
  return rows.sort((one, other) => (values[one] == null) - (values[other] == null) || order(values[one], values[other]));
}

function segmentCell(segments, row, { key, format }, isCharted) {
  const value = segments[key][row];
  if (key === "name") {
    const name = value.split(/(?<=[=,])/).flatMap((part) => [element("wbr"), part]);
    return element("th", {}, ...(isCharted(value) ? [element("button", { "data-chart": value, title: "Show over time" }, ...name)] : name));
  }
  if (key === "need") return element("td", { class: "words" }, element("span", { class: `chip ${segments.tone[row]}` }, segments.verdict[row]));
  if (!format) return element("td", { class: "words faint" }, value);
  const [low, high, about] = ["low", "high", "about"].map((part) => segments[`${key}_${part}`]?.[row]);
  return element("td", {}, format(value), low < high ? element("small", {}, `${about.split(" ")[0]} ${format(low)} to ${format(high)}`) : "");
}

function segmentHead({ title, key, format }) {
  const sort = view.get("sort");
  const [first, second] = key === "name" ? [key, `-${key}`] : [`-${key}`, key];
  const order = sort === key ? "ascending" : sort === `-${key}` ? "descending" : null;
  const button = element("button", { "data-choice": "sort", value: sort === first ? second : first }, title);
  return element("th", { "aria-sort": order, class: format ? null : "words" }, button);
}

function showSegments(place) {
  const segments = JSON.parse(place.dataset.segments);
  const rows = isLive ? [...segments.name.keys()] : rowsInOrder(segments);
  const shown = isLive ? rows : rows.slice(0, Number(view.get("rows")) || ROWS_AT_FIRST);
  const matching = segments.matching ?? rows.length;
  const charted = all("[data-variants=segment] > [data-value]", place.closest("article")).map((one) => one.dataset.value);
  const cells = (row) => COLUMNS.map((column) => segmentCell(segments, row, column, (name) => isLive || charted.includes(name)));
  const body = shown.map((row) => element("tr", { id: `segment-${segments.name[row]}` }, ...cells(row)));
  const more = element("button", { "data-choice": "rows", value: 4 * shown.length }, "Show more");
  const count = element("p", { class: "help" }, `${number(shown.length)} of ${number(matching)} segments `, shown.length < matching ? more : "");
  patchChildren(place, [table("Segments", COLUMNS.map(segmentHead), body), count]);
}

on("click", "[data-chart]", (button) => {
  const menu = button.closest("article").querySelector("[data-choice=segment]");
  choose({ segment: button.dataset.chart });
  menu.focus({ preventScroll: true });
  menu.closest("section").scrollIntoView();
});
