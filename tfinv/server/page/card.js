// One model's card. Answers are stored by the moves that they belong to, and only for the present
// picture. The card is drawn from that store alone, so it cannot show the answer to another picture.

import { NotNow, isGone, predict } from "./connection.js";
import { drawCurve, stopsOf } from "./curve.js";
import { AT_REST, draw, fittingEdge, toCanvas, toLists, warp } from "./pixels.js";

const VALUES_A_REQUEST = 50_000;
const GRACE = 150; // For so many milliseconds the last move stays, with its answer, so that dragging does not flicker.

const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
const keyOf = (moves) => Object.keys(AT_REST).map((name) => moves[name]).join();

export class Card {
  #scene; #still; #edge; #answers; #timer;
  #error = "";
  #isAsking = false;

  constructor(model, maxBatch, onProgress) {
    Object.assign(this, { model, maxBatch, onProgress, element: copyOf("model") });
    this.#part("h2").textContent = model.name;
    this.#part(".about").textContent = [`version ${model.version}`, model.trained_on].filter(Boolean).join(", ");
  }

  get isBusy() {
    return this.#unanswered().length > 0;
  }

  /** Takes a scene of {picture, invert, moves, slider}, and asks for whatever it lacks. */
  show(scene) {
    const isNewPicture = scene.picture !== this.#scene?.picture || scene.invert !== this.#scene?.invert;
    if (isNewPicture) {
      this.#still = toCanvas(scene.picture, this.model.preprocessing, scene.invert);
      this.#edge = fittingEdge(this.#still, this.model.preprocessing.pad);
      this.#answers = new Map();
    }
    this.#scene = scene;
    if (isNewPicture || this.#answerTo(scene.moves)) this.#draw();
    else this.#timer ??= setTimeout(() => this.#draw(), GRACE);
    this.#ask();
  }

  tryAgain() {
    if (this.isBusy) this.show(this.#scene);
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #answerTo(moves) {
    return this.#answers.get(keyOf(moves));
  }

  #alongSlider() {
    const { moves, slider } = this.#scene;
    return stopsOf(slider).map((value) => ({ ...moves, [slider.name]: value }));
  }

  // The picture at rest comes first, since every other answer is compared with its class.
  #unanswered() {
    const lacking = (list) => list.filter((moves) => !this.#answerTo(moves));
    const urgent = lacking([AT_REST, this.#scene.moves]);
    return urgent.length ? urgent : lacking(this.#alongSlider());
  }

  // One request at a time. A failure ends the round.
  async #ask() {
    if (this.#isAsking) return;
    this.#isAsking = true;
    try {
      while (this.element.isConnected && !isGone && this.isBusy) {
        const still = this.#still, answers = this.#answers;
        const batch = this.#unanswered().slice(0, Math.min(this.maxBatch, Math.ceil(VALUES_A_REQUEST / still.values.length)));
        const predictions = await predict(this.model, batch.map((moves) => toLists(warp(still, moves, this.#edge))));
        batch.forEach((moves, index) => answers.set(keyOf(moves), summary(predictions[index], answers.get(keyOf(AT_REST)))));
        this.#error = "";
        if (this.#answerTo(this.#scene.moves)) this.#draw();
        this.onProgress();
      }
    } catch (error) {
      this.#error = error instanceof NotNow ? "" : error.message;
      this.#draw();
    }
    this.#isAsking = false;
  }

  #draw() {
    this.#timer = clearTimeout(this.#timer);
    const { moves, slider } = this.#scene, names = this.model.class_names;
    const answer = this.#answerTo(moves), atRest = this.#answerTo(AT_REST);
    draw(warp(this.#still, moves, this.#edge), this.#part("canvas"));
    this.element.classList.toggle("changed", Boolean(answer?.hasChanged));
    this.element.classList.toggle("unanswered", !answer);
    this.#part(".verdict").textContent = answer ? names[answer.classId] + (answer.hasChanged ? `, was ${names[atRest.classId]}` : "") : this.#whyNoAnswer();
    this.#part("ol").replaceChildren(...(answer?.likeliest ?? []).map(([index, share]) => guess(names[index], share)));

    const points = this.#alongSlider().map((stop) => ({ value: stop[slider.name], ...this.#answerTo(stop) }));
    const firstGap = points.findIndex((point) => !point.likeliest);
    drawCurve(this.#part("figure"), slider, firstGap < 0 ? points : points.slice(0, firstGap), names[atRest?.classId]);
  }

  #whyNoAnswer() {
    if (isGone) return "No answer: the server is gone.";
    return this.#error ? `No answer: ${this.#error}` : "Waiting for the answer…";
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
