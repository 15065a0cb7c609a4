// Keeps a monitor's page up to date, and says so when it is not.

const REFRESH_MILLISECONDS = 15_000;
// A large monitor's answer may still come after the warning.
const WARN_MILLISECONDS = 10_000;
const GIVE_UP_MILLISECONDS = 120_000;

let asking, timer;
let shownQuery = "";

function warn(reason) {
  document.body.classList.toggle("stale", Boolean(reason));
  document.getElementById("stale").textContent = reason && `This page is out of date. ${reason}`;
  showTitle();
}

async function fetchView(signal) {
  const response = await fetch(endpoint(`view?${view}`), { signal });
  if ([401, 403].includes(response.status)) throw new Error("Reload it to sign in again.", { cause: response });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.getElementById("end")) throw new Error(response.ok ? "The answer was cut short." : `The answer was an error, ${response.status}.`, { cause: response });
  return [fresh, response.status];
}

async function refresh() {
  asking?.abort();
  clearTimeout(timer);
  const own = (asking = new AbortController());
  timer = setTimeout(warn, WARN_MILLISECONDS, "The monitor is slow to answer.");
  try {
    const [fresh, status] = await fetchView(AbortSignal.any([own.signal, AbortSignal.timeout(GIVE_UP_MILLISECONDS)]));
    // During a restore, the last figures are worth more than none.
    if (status === 503 && shownQuery === String(view)) throw new Error(fresh.querySelector("#message p").textContent, { cause: status });
    patchChildren(document.getElementById("view"), [...fresh.body.childNodes]);
    show();
    warn("");
    shownQuery = status === 200 ? String(view) : "";
  } catch (error) {
    if (own === asking) warn(error.cause ? error.message : "The monitor is not answering.");
  }
  if (own !== asking) return;
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MILLISECONDS);
}

show();
if (isLive) {
  shownQuery = document.getElementById("message") ? "" : String(view);
  timer = setTimeout(refresh, REFRESH_MILLISECONDS);
  // A tab in the background, or a laptop that slept, has had its timers slowed.
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
