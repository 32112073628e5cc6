// A model's confidence along one slider.

import { AT_REST } from "./pixels.js";
import { say } from "./say.js";

const MOST_STOPS = 41;
const UNSURE_BELOW = 0.5;

const isWithin = (value, [least, most]) => least <= value && value <= most;
const percent = (share) => Math.round(100 * share);

/** Returns the slider's values at which the curve is measured. The ends of a repaired span are among them. */
export function stopsOf(slider, span = []) {
  const ends = [Number(slider.min), Number(slider.max)];
  // Only a slider that lists coarser steps skips values. A shift must not: a network is exact at multiples of its stride.
  const steps = (slider.dataset.curveSteps || slider.step || "1").split(" ").map(Number);
  const step = steps.find((each) => (ends[1] - ends[0]) / each < MOST_STOPS) ?? steps.at(-1);
  const stops = [...ends, ...span];
  for (let index = Math.ceil(ends[0] / step); index * step < ends[1]; index++) stops.push(+(index * step).toFixed(2));
  return [...new Set(stops)].sort((a, b) => a - b);
}

/**
 * Draws a point of {value, confidence, hasChanged} for each stop. One that is unanswered has only its value.
 * `about` has the model, the repair whose range to mark, the moves, the class at rest, and any problem.
 */
export function drawCurve(figure, slider, points, about) {
  const across = (value) => (value - slider.min) / (slider.max - slider.min);
  const box = (from, to) => `M${across(from)} 0H${across(to)}V1H${across(from)}Z`;
  const halfWay = ({ value }, neighbour) => (value + (neighbour?.value ?? value)) / 2;
  const band = (point, index) => (point.hasChanged ? box(halfWay(point, points[index - 1]), halfWay(point, points[index + 1])) : "");
  const firstGap = points.findIndex((point) => point.confidence === undefined), isWhole = firstGap < 0;
  const answered = isWhole ? points : points.slice(0, firstGap), span = about.repair?.repaired[slider.name];
  const line = answered.map(({ value, confidence }, index) => `${index ? "L" : "M"}${across(value)} ${1 - confidence}`).join("");
  const paths = {
    bands: answered.map(band).join(""),
    line,
    area: line && `${line}V1H0Z`,
    beyond: span ? box(slider.min, span[0]) + box(span[1], slider.max) : "",
    repaired: span ? box(...span) : "",
    here: `M${across(slider.value)} 0V1`,
  };
  for (const [name, path] of Object.entries(paths)) figure.querySelector(`.${name}`).setAttribute("d", path);

  const { unit } = slider.dataset, labels = [slider.min + unit, slider.previousElementSibling.textContent, slider.max + unit];
  figure.querySelectorAll(".axis span").forEach((label, index) => (label.textContent = labels[index]));
  const texts = {
    within: isWhole ? wordsOnRepair(slider, points, about) : "",
    count: isWhole ? wordsOnCurve(points, about.className) : "",
    problem: !isWhole && about.problem ? `No curve. ${about.problem}` : "",
  };
  for (const [name, text] of Object.entries(texts)) say(figure.querySelector(`.${name}`), text);
  figure.querySelector(".within").classList.toggle("framed", Boolean(span && isWhole));
}

function counted(points) {
  const changed = points.filter((point) => point.hasChanged).length, stops = `${points.length} stops`;
  if (!changed) return `holds at all ${stops}`;
  return changed < points.length ? `changes at ${changed} of ${stops}` : `is lost at all ${stops}`;
}

// A curve that is flat and low is no steady one, so this says why it is low.
function wordsOnCurve(points, className) {
  const shares = points.map((point) => point.confidence), least = Math.min(...shares), most = Math.max(...shares);
  const confidence = percent(least) === percent(most) ? `stays at ${percent(most)}%` : `runs from ${percent(least)} to ${percent(most)}%`;
  let why = "";
  if (points.every((point) => point.hasChanged)) why = " The other controls have changed it already.";
  else if (most < UNSURE_BELOW) why = " The model is unsure all along.";
  return `Along the whole slider, the prediction ${counted(points)}. Confidence in “${className}” ${confidence}.${why}`;
}

function wordsOnRepair(slider, points, { model, repair, moves }) {
  if (!repair) return "";
  const span = repair.repaired[slider.name], isOwn = repair.name === model.name;
  if (!span) return isOwn ? "It was not repaired for this move." : "";
  const isBeyond = ([name, rest]) => name !== slider.name && moves[name] !== rest && !isWithin(moves[name], repair.repaired[name] ?? [rest, rest]);
  const caveat = Object.entries(AT_REST).some(isBeyond) ? " Another control is outside that repair's range." : "";
  const range = `${isOwn ? "its repaired range" : `the range of “${repair.name}”`}, ${span.join(" to ")}${slider.dataset.unit}`;
  return `In ${range}, the prediction ${counted(points.filter((point) => isWithin(point.value, span)))}.${caveat}`;
}
