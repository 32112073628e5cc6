// One model's card. Answers are stored by the moves that they belong to, and only for the present
// picture. The card is drawn from that store alone, so it cannot show the answer to another picture.

import { Refused, isGone, predict, readPixels } from "./connection.js";
import { drawCurve, stopsOf } from "./curve.js";
import { AT_REST, draw, fittingEdge, fromLists, inverted, padded, paperOf, toLists, warp } from "./pixels.js";

const VALUES_A_REQUEST = 50_000;
const GRACE = 150; // For so many milliseconds the last move stays, with its answer, so that dragging does not flicker.

const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
const keyOf = (moves) => Object.keys(AT_REST).map((name) => moves[name]).join();

export class Card {
  #scene; #timer;
  // All that is known of the present picture: {pixels, still, edge, isInkOnPaper, answers, error}.
  // A late reply goes to the store that asked for it.
  #store;
  #isAsking = false;

  constructor(model, limits, onProgress) {
    Object.assign(this, { model, limits, onProgress, element: copyOf("model") });
    this.#part("h2").textContent = model.name;
    this.#part(".about").textContent = [`version ${model.version}`, model.repaired && "repaired", model.trained_on].filter(Boolean).join(", ");
  }

  get isBusy() {
    return !(this.#store.error instanceof Refused) && this.#unanswered().length > 0;
  }

  get seesInkOnPaper() {
    return Boolean(this.#store.isInkOnPaper);
  }

  /** Why the server will not read the picture, if it will not. */
  get refusal() {
    const { pixels, error } = this.#store;
    return !pixels && error instanceof Refused ? error.message : "";
  }

  /** Takes a scene of {picture, invert, moves, slider, repair}, and asks for whatever it lacks. */
  show(scene) {
    const isNewFile = scene.picture !== this.#scene?.picture, isNewPicture = isNewFile || scene.invert !== this.#scene.invert;
    this.#scene = scene;
    if (isNewFile) this.#store = { answers: new Map() };
    else if (isNewPicture && this.#store.pixels) this.#usePixels(this.#store.pixels);
    else if (this.#store.pixels && this.#store.error instanceof Refused) this.#store.error = null; // other moves may pass
    if (isNewPicture || this.#answerTo(scene.moves)) this.#draw();
    else this.#timer ??= setTimeout(() => this.#draw(), GRACE);
    this.#ask();
  }

  tryAgain() {
    if (this.isBusy) this.show(this.#scene);
  }

  #usePixels(pixels) {
    const { pad } = this.model.preprocessing, image = this.#scene.invert ? inverted(pixels) : pixels, still = padded(image, pad);
    this.#store = { pixels, still, edge: fittingEdge(still, pad), isInkOnPaper: Boolean(paperOf(image)), answers: new Map() };
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #answerTo(moves) {
    return this.#store.answers.get(keyOf(moves));
  }

  #alongSlider() {
    const { moves, slider, repair } = this.#scene;
    return stopsOf(slider, repair?.repaired[slider.name]).map((value) => ({ ...moves, [slider.name]: value }));
  }

  // The picture at rest comes first, since every other answer is compared with its class.
  #unanswered() {
    const lacking = (list) => list.filter((moves) => !this.#answerTo(moves));
    const urgent = lacking([AT_REST, this.#scene.moves]);
    return urgent.length ? urgent : lacking(this.#alongSlider());
  }

  // One request at a time. A failure ends the round, and stays in view until a request succeeds.
  async #ask() {
    if (this.#isAsking) return;
    this.#isAsking = true;
    while (this.element.isConnected && !isGone && this.isBusy) {
      const store = this.#store;
      store.error = await (store.pixels ? this.#askForAnswers(store) : this.#askForPixels(store)).catch((error) => error);
      if (store !== this.#store || store.error || this.#answerTo(this.#scene.moves)) this.#draw();
      this.onProgress();
      if (store === this.#store && store.error) break;
    }
    this.#isAsking = false;
  }

  async #askForPixels(store) {
    const pixels = await readPixels(this.model, this.#scene.picture, this.limits.max_body);
    if (store === this.#store) this.#usePixels(fromLists(pixels));
  }

  async #askForAnswers({ still, edge, answers }) {
    const batch = this.#unanswered().slice(0, Math.min(this.limits.max_batch, Math.ceil(VALUES_A_REQUEST / still.values.length)));
    const predictions = await predict(this.model, batch.map((moves) => toLists(warp(still, moves, edge))));
    batch.forEach((moves, index) => answers.set(keyOf(moves), summary(predictions[index], answers.get(keyOf(AT_REST)))));
  }

  #draw() {
    this.#timer = clearTimeout(this.#timer);
    const { moves, slider, repair } = this.#scene, { still, edge, error } = this.#store, names = this.model.class_names;
    const answer = this.#answerTo(moves), atRest = this.#answerTo(AT_REST);
    const problem = isGone ? "The server is gone." : error?.message;
    if (still) draw(warp(still, moves, edge), this.#part("canvas"));
    this.#part("canvas").classList.toggle("stale", !still);
    this.element.classList.toggle("changed", Boolean(answer?.hasChanged));
    this.element.classList.toggle("unanswered", !answer);
    this.element.classList.toggle("failed", Boolean(!answer && problem));
    const whyNone = problem ? `No answer. ${problem}` : "Waiting for the answer…";
    this.#part(".verdict").textContent = answer ? names[answer.classId] + (answer.hasChanged ? `, was ${names[atRest.classId]}` : "") : whyNone;
    this.#part("ol").replaceChildren(...(answer?.likeliest ?? []).map(([index, share]) => guess(names[index], share)));

    const points = this.#alongSlider().map((stop) => ({ value: stop[slider.name], ...this.#answerTo(stop) }));
    const about = { model: this.model, repair, moves, className: names[atRest?.classId], problem: answer && problem };
    drawCurve(this.#part("figure"), slider, points, about);
  }
}

// `confidence` is the probability of the class that the picture gets at rest.
function summary({ class_id: classId, probabilities }, atRest = { classId }) {
  const likeliest = [...probabilities.entries()].sort((a, b) => b[1] - a[1]).slice(0, 3);
  return { classId, likeliest, confidence: probabilities[atRest.classId], hasChanged: classId !== atRest.classId };
}

function guess(name, share) {
  const item = copyOf("guess");
  item.querySelector(".class").textContent = name;
  item.querySelector("progress").value = share;
  item.querySelector(".share").textContent = `${Math.round(100 * share)}%`;
  return item;
}
