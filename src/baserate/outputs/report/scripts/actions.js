// The buttons: copying, downloading, and giving a monitor commands.

// Without any user name and password, which `fetch` refuses. A proxy's prefix stays.
const endpoint = (path) => new URL(path, location.origin + location.pathname).href;

// The clipboard's newer interface is missing over plain HTTP.
on("click", "[data-copy]", (button) => {
  getSelection().selectAllChildren(button.closest(".snippet").querySelector("pre"));
  document.execCommand("copy");
});

on("click", "[data-download]", (button) => {
  const text = button.closest(".snippet").querySelector("pre").textContent;
  element("a", { href: URL.createObjectURL(new Blob([text])), download: button.dataset.download }).click();
});

const tell = (form, text) => (form.querySelector("[role=status]").textContent = text);

/** Returns the answer, or nothing once the form says why there is none. */
async function post(form, more = {}) {
  const token = form.querySelector("[data-token]");
  const fields = [...new FormData(form)].filter(([, value]) => value);
  try {
    const response = await fetch(endpoint(form.dataset.post), {
      method: "POST",
      headers: token.value ? { Authorization: `Bearer ${token.value}` } : {},
      body: JSON.stringify({ ...Object.fromEntries(fields), ...more }),
    });
    const answer = await response.json();
    if (response.ok) return answer;
    if ([401, 403].includes(response.status)) token.parentNode.hidden = false;
    tell(form, `Not done: ${answer.error}.`);
  } catch {
    tell(form, "The monitor did not answer. It is safe to try again.");
  }
}

// One at a time, so that the last answer is for the fields as they stand.
let previews = Promise.resolve();
const preview = (form) => (previews = previews.then(() => tellPlan(form)));

async function tellPlan(form) {
  const [plan] = (await post(form, { dry_run: true })) ?? [];
  if (!plan) return;
  const closes = plan.closes.map((one) => `${one.kind.replaceAll("_", " ")} in ${one.segment}`).join(", ") || "no incident";
  const [start, end, resume] = [plan.start, plan.end, plan.verdicts_resume].map((time) => time.slice(0, 16).replace("T", " "));
  tell(form, `The reference would be ${start} to ${end}. It would close ${closes}. Verdicts on shift would resume at ${resume}.`);
}

on("click", "[data-opens]", (button) => {
  const form = document.getElementById(button.dataset.opens).querySelector("form");
  // A command is carried out once for each id, however often it is confirmed.
  form.commandId = crypto.getRandomValues(new BigUint64Array(1))[0].toString(16);
  form.elements.by.value ||= localStorage.getItem("baserate.by") ?? "";
  tell(form, "");
  form.parentNode.showModal();
  if (form.querySelector("[data-previews]")) preview(form);
});

on("change", "form:has([data-previews]) :is([data-previews], [data-token])", (field) => preview(field.form));
on("click", "[data-closes]", (button) => button.closest("dialog").close());

on("submit", "form[data-post]", async (form, event) => {
  event.preventDefault();
  localStorage.setItem("baserate.by", form.elements.by.value);
  tell(form, "Sending…");
  if (!(await post(form, { id: form.commandId }))) return;
  form.parentNode.close();
  form.reset();
  await refresh();
  if (!form.isConnected) focusOn(currentArticle().querySelector("h1"));
});
