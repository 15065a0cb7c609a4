// Keeps a monitor's page up to date, and says so when it is not.

const REFRESH_MILLISECONDS = 15_000;
// A large monitor's answer may still come after the warning.
const WARN_MILLISECONDS = 10_000;
const GIVE_UP_MILLISECONDS = 120_000;

let asking, timer;

function warn(reason) {
  document.body.classList.toggle("stale", Boolean(reason));
  document.getElementById("stale").textContent = reason && `This page is out of date. ${reason}`;
  showTitle();
}

/** Shows the answer, or returns why not. */
function receive({ ok, status }, text) {
  const fresh = new DOMParser().parseFromString(text, "text/html");
  if ([401, 403].includes(status)) return "Reload it to sign in again.";
  if (!fresh.getElementById("end")) return ok ? "The answer was cut short." : `The answer was an error, ${status}.`;
  // During a restore, the last figures are worth more than none.
  if (status === 503 && wantedArticle()) return fresh.querySelector("#message p").textContent;
  patchChildren(document.getElementById("view"), [...fresh.body.childNodes]);
  show();
  return "";
}

/** It takes the place of any refresh that is due or under way. */
function refreshIn(milliseconds) {
  asking?.abort();
  clearTimeout(timer);
  timer = setTimeout(refresh, milliseconds);
}

async function refresh() {
  asking?.abort();
  clearTimeout(timer);
  const { signal } = (asking = new AbortController());
  timer = setTimeout(warn, WARN_MILLISECONDS, "The monitor is slow to answer.");
  try {
    const response = await fetch(endpoint(`view?${view}`), { signal: AbortSignal.any([signal, AbortSignal.timeout(GIVE_UP_MILLISECONDS)]) });
    warn(receive(response, await response.text()));
  } catch {
    if (signal.aborted) return;
    warn("The monitor is not answering.");
  }
  refreshIn(REFRESH_MILLISECONDS);
}

show();
if (isLive) {
  refreshIn(REFRESH_MILLISECONDS);
  // A tab in the background, or a laptop that slept, has had its timers slowed.
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
