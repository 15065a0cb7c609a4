// The address holds the view, and the page follows it.

const isLive = "updated" in document.getElementById("bar").dataset;
// A notebook's frame has no address to write to.
const hasAddress = location.protocol !== "about:";
// These change nothing that a monitor sends.
const DRAWN_HERE = ["from", "to", "threshold"];
const TYPING_MILLISECONDS = 250;

let view = new URLSearchParams(location.search);

function record(isNewPlace) {
  if (hasAddress) history[isNewPlace ? "pushState" : "replaceState"](null, "", `?${view}`);
}

function choose(changes) {
  for (const [name, value] of Object.entries(changes)) value === "" ? view.delete(name) : view.set(name, value);
  record(false);
  if (!isLive || Object.keys(changes).every((name) => DRAWN_HERE.includes(name))) show();
  else refreshIn("filter" in changes ? TYPING_MILLISECONDS : 0);
}

const load = () => (isLive ? refresh() : show());

function wantedArticle() {
  const [model, incident] = [view.get("model") || document.querySelector("main").dataset.home, view.get("incident")];
  return all("article").find(({ dataset }) => (incident ? dataset.incident === incident : dataset.model === model && !dataset.incident));
}

// The last one says what is wrong.
const currentArticle = () => wantedArticle() ?? all("article").at(-1);

const focusOn = (target) => Object.assign(target, { tabIndex: -1 }).focus();

function showVariants(group) {
  const [variants, wanted] = [[...group.children], view.get(group.dataset.variants)];
  const otherwise = variants.find((one) => "otherwise" in one.dataset);
  const chosen = (wanted && (variants.find((one) => one.dataset.value === wanted) ?? otherwise)) || variants[0];
  variants.forEach((one) => (one.hidden = one !== chosen));
}

function showControl(control) {
  const name = control.dataset.choice;
  const value = view.get(name) ?? "";
  if (control instanceof HTMLSelectElement) {
    // A segment that is not in the menu is still the one that was chosen.
    const isOffered = () => [...control.options].some((one) => one.value === value);
    if (name === "segment" && value && !isOffered()) control.add(new Option(value));
    control.value = isOffered() ? value : control.options[0].value;
  } else if (control !== document.activeElement) {
    control.value = control.type === "date" ? value.slice(0, 10) : value;
  }
}

function showTitle() {
  const { model, title } = currentArticle().dataset;
  const { open, updated } = document.getElementById("bar").dataset;
  const state = document.body.classList.contains("stale") ? `OUT OF DATE since ${updated}` : updated;
  document.title = [`(${open}) ${model || title}`, state, model && title, "baserate"].filter(Boolean).join(" · ");
}

function show() {
  const article = currentArticle();
  const { model = "" } = article.dataset;
  // Once it is in the address, no refresh can put another model in its place.
  if (model && !view.get("model")) {
    view.set("model", model);
    record(false);
  }
  all("article").forEach((one) => (one.hidden = one !== article));
  const here = Object.assign(document.getElementById("here"), { href: `?${new URLSearchParams({ model })}`, hidden: !model });
  patchChildren(here, [new Text(model)]);
  all("[data-here]").forEach((one) => patchChildren(one, [new Text(endpoint(one.dataset.here))]));
  all("[data-variants]", article).forEach(showVariants);
  all(":is(select, input)[data-choice]", article).forEach(showControl);
  all("[data-segments]", article).forEach(showSegments);
  all("[data-thresholds]", article).forEach(showThresholds);
  document.body.classList.remove("loading");
  showTitle();
  drawCharts();
}

on("input", "[data-choice]", (control) => choose({ [control.dataset.choice]: control.value }));
on("click", "button[data-choice]", (button) => choose({ [button.dataset.choice]: button.value }));

on("click", "a[href^='?']", async (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  view = new URLSearchParams(link.getAttribute("href"));
  record(true);
  await load();
  const article = currentArticle();
  focusOn(article.querySelector("h1"));
  scrollTo(0, 0);
  if (view.has("segment")) article.querySelector("[data-variants=segment]")?.closest("section").scrollIntoView();
});

// By itself, a notebook's frame would go to the notebook's own address.
on("click", "a[href^='#']", (link, event) => {
  event.preventDefault();
  focusOn(document.getElementById(link.getAttribute("href").slice(1)));
  document.activeElement.scrollIntoView();
});

addEventListener("popstate", () => {
  view = new URLSearchParams(location.search);
  load();
});
