// Talks to the server, and shows when it is slow, gone or back.

const SLOW_AFTER = 1500, GONE_AFTER = 8000, GIVE_UP_AFTER = 60_000, BACK_SHOWN_FOR = 4000; // milliseconds
// A browser opens six connections to a server. The rest stay free, to learn whether it still lives.
const POSTS_AT_ONCE = 4;
const REFUSALS = [400, 413, 415];
const WORDS = {
  fine: "",
  slow: "The server is slow. Waiting for its answers.",
  gone: "The server does not answer. The page will go on when it is back.",
  back: "The server is back.",
};

const banner = document.getElementById("connection");
const pending = new Set(), waitingForTurn = [];
let freeTurns = POSTS_AT_ONCE, cutOff = new AbortController(), backUntil = 0, busyUntil = 0;
export let isGone = false;

/** A request that would fail again. After any other error, the page tries once more. */
export class Refused extends Error {}

function showState() {
  const now = performance.now();
  const isSlow = now < busyUntil || [...pending].some((request) => now - request.sent > SLOW_AFTER);
  const state = isGone ? "gone" : isSlow ? "slow" : now < backUntil ? "back" : "fine";
  if (banner.dataset.state !== state) [banner.dataset.state, banner.textContent] = [state, WORDS[state]];
}

// A proxy may answer in the server's place, with a page and not with JSON.
async function ask(path, options) {
  const request = { sent: performance.now() };
  pending.add(request);
  try {
    const response = await fetch(path, options);
    return { response, content: (await response.json().catch(() => null)) ?? {} };
  } catch (error) {
    throw new Error(error.name === "TimeoutError" ? `The server gave none in ${GIVE_UP_AFTER / 1000} seconds.` : "The connection failed.");
  } finally {
    pending.delete(request);
  }
}

/** Returns the server's listing, or nothing. This alone decides whether the server is gone. */
export async function listModels() {
  const answer = await ask("v1/models", { cache: "no-store", signal: AbortSignal.timeout(GONE_AFTER) }).catch(() => null);
  const listing = answer?.content.models ? answer.content : null;
  if (!listing) {
    cutOff.abort();
    cutOff = new AbortController();
  } else if (isGone) backUntil = performance.now() + BACK_SHOWN_FOR;
  isGone = !listing;
  showState();
  return listing;
}

/** Returns a prediction for each canvas. */
export function predict(model, canvases) {
  return post(model, ":predict", JSON.stringify({ signature_name: "serve_canvas", instances: canvases }), "predictions");
}

/** Returns a file's pixels at the model's size. A browser would not read them as `tfinv predict` does. */
export async function readPixels(model, file, mostMebibytes) {
  // The server would close the connection, and a browser then hides the reason.
  if (file.size > mostMebibytes * 2 ** 20) throw new Refused(`The file is over the server's limit of ${mostMebibytes} MiB.`);
  return post(model, "/pixels", file, "pixels");
}

// Returns one field of the answer, which is from the very model that was listed.
async function post(model, action, body, field) {
  if (freeTurns) freeTurns--;
  else await new Promise((resolve) => waitingForTurn.push(resolve));
  try {
    const path = `v1/models/${encodeURIComponent(model.name)}/versions/${model.version}${action}`;
    const signal = AbortSignal.any([cutOff.signal, AbortSignal.timeout(GIVE_UP_AFTER)]);
    const { response, content } = await ask(path, { method: "POST", body, signal });
    if (response.status === 503) busyUntil = performance.now() + SLOW_AFTER;
    if (!response.ok) {
      const status = `${response.status}${response.status === 413 ? ": the request is too large" : ""}`;
      const reason = typeof content.error === "string" ? content.error : `The server, or a proxy before it, gave status ${status}.`;
      throw REFUSALS.includes(response.status) ? new Refused(reason) : new Error(reason);
    }
    if (!content[field]) throw new Error(`What came back holds no ${field}.`);
    if (response.headers.get("Tfinv-Load-Id") !== model.load_id) throw new Error("The model was replaced, or a proxy drops the header Tfinv-Load-Id.");
    return content[field];
  } finally {
    if (waitingForTurn.length) waitingForTurn.shift()();
    else freeTurns++;
  }
}

setInterval(showState, 200);
