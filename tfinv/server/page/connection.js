// Talks to the server, and shows when it is slow, gone or back.

const SLOW_AFTER = 1500, GONE_AFTER = 8000, BACK_SHOWN_FOR = 4000; // milliseconds
// A browser opens six connections to a server. The rest stay free, to learn whether it still lives.
const PREDICTIONS_AT_ONCE = 4;
const WORDS = {
  fine: "",
  slow: "The server is slow. Waiting for its answers.",
  gone: "The server does not answer. The page will go on when it is back.",
  back: "The server is back.",
};

const banner = document.getElementById("connection");
const pending = new Set(), waitingForTurn = [];
let freeTurns = PREDICTIONS_AT_ONCE, cutOff = new AbortController(), backUntil = 0, busyUntil = 0;
export let isGone = false;

/** A request that may well work if it is sent again later. */
export class NotNow extends Error {}

function showState() {
  const now = performance.now();
  const isSlow = now < busyUntil || [...pending].some((request) => now - request.sent > SLOW_AFTER);
  const state = isGone ? "gone" : isSlow ? "slow" : now < backUntil ? "back" : "fine";
  if (banner.dataset.state !== state) [banner.dataset.state, banner.textContent] = [state, WORDS[state]];
}

async function ask(path, options) {
  const request = { sent: performance.now() };
  pending.add(request);
  try {
    const response = await fetch(path, options);
    return { response, content: await response.json() };
  } catch {
    throw new NotNow(); // no connection, or a proxy's page in place of JSON
  } finally {
    pending.delete(request);
  }
}

/** Returns the server's listing, or nothing. This alone decides whether the server is gone. */
export async function listModels() {
  const answer = await ask("v1/models", { cache: "no-store", signal: AbortSignal.timeout(GONE_AFTER) }).catch(() => null);
  const listing = answer?.content?.models ? answer.content : null;
  if (!listing) {
    cutOff.abort();
    cutOff = new AbortController();
  } else if (isGone) backUntil = performance.now() + BACK_SHOWN_FOR;
  isGone = !listing;
  showState();
  return listing;
}

/** Returns a prediction for each canvas, from the very model that was listed. */
export async function predict(model, canvases) {
  if (freeTurns) freeTurns--;
  else await new Promise((resolve) => waitingForTurn.push(resolve));
  try {
    const path = `v1/models/${encodeURIComponent(model.name)}/versions/${model.version}:predict`;
    const body = JSON.stringify({ signature_name: "serve_canvas", instances: canvases });
    const { response, content } = await ask(path, { method: "POST", body, signal: cutOff.signal });
    if (response.status === 503) busyUntil = performance.now() + SLOW_AFTER;
    if ([404, 503].includes(response.status)) throw new NotNow();
    if (!response.ok) throw new Error(content.error);
    if (response.headers.get("Tfinv-Load-Id") !== model.load_id) throw new NotNow();
    return content.predictions;
  } finally {
    if (waitingForTurn.length) waitingForTurn.shift()();
    else freeTurns++;
  }
}

setInterval(showState, 200);
