// Making elements, and changing them in place.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value != null) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function table(label, heads, rows) {
  const content = element("table", {}, element("thead", {}, element("tr", {}, ...heads)), element("tbody", {}, ...rows));
  return element("div", { class: "scroll", role: "region", "aria-label": label, tabindex: 0 }, content);
}

const [WHOLE, THREE_DIGITS] = [{ maximumFractionDigits: 0 }, { minimumSignificantDigits: 3, maximumSignificantDigits: 3 }];
const number = (value, isWhole = Number.isInteger(value)) =>
  value == null ? "–" : value.toLocaleString("en", isWhole || Math.abs(value) >= 100 ? WHOLE : THREE_DIGITS);
const percent = (value) => (value == null ? "–" : `${number(100 * value, value === 0)}%`);

/** One listener serves all elements that match, however often they are replaced. */
function on(type, selector, handle) {
  addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
}

// What the reader or a script has set, and the server knows nothing of.
const KEPT_ATTRIBUTES = ["open", "style", "tabindex"];

/** Touches only what differs, so the focus, the selection and all scrolling stay.
 *  What is inside an element with `data-own` belongs to a script. */
function patch(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  const isOwn = fresh.hasAttribute("data-own");
  for (const name of new Set([...(isOwn ? [] : old.getAttributeNames()), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Plotly adds classes of its own.
    if (KEPT_ATTRIBUTES.includes(name) || (isOwn && name === "class") || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (!isOwn) patchChildren(old, [...fresh.childNodes]);
}

/** A child is matched by its id, or else with the next of its kind. */
function patchChildren(parent, children) {
  const kind = (node) => `${node.nodeName} ${node.id ?? ""} ${node.hasAttribute?.("data-own")}`;
  const unmatched = Map.groupBy([...parent.childNodes], kind);
  const matches = children.map((child) => unmatched.get(kind(child))?.shift());
  for (const node of [...unmatched.values()].flat()) {
    if (node instanceof Element) forgetCharts(node);
    node.remove();
  }
  let next = parent.firstChild;
  children.forEach((child, index) => {
    const node = matches[index] ?? child;
    if (node !== child) patch(node, child);
    // Moving an element would take the focus from it, so the others move round that one.
    while (next && next !== node && node.contains(document.activeElement)) next = next.nextSibling;
    node === next ? (next = next.nextSibling) : parent.insertBefore(node, next);
  });
}
