import { draw, toCanvas, toLists, warp } from "./pixels.js";

const LARGEST_SIDE = 1024;
const byId = (id) => document.getElementById(id);
const copyOf = (id) => byId(id).content.firstElementChild.cloneNode(true);
const form = byId("controls");
const sliders = [...form.querySelectorAll("[type=range]")];
let views = [], picture, isBusy = false, isStale = false;

async function ask(path, body) {
  const response = await fetch(path, body && { method: "POST", body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

async function classify(model, image) {
  const path = `v1/models/${encodeURIComponent(model.name)}/versions/${model.version}:predict`;
  return (await ask(path, { signature_name: "serve_canvas", instances: [toLists(image)] })).predictions[0];
}

function makeView(model) {
  const card = copyOf("model");
  card.querySelector("h2").textContent = model.name;
  card.querySelector(".about").textContent = [`version ${model.version}`, model.trained_on].filter(Boolean).join(", ");
  return { model, card };
}

async function listModels() {
  const { models } = await ask("v1/models");
  const usable = models.filter((model) => [1, 3].includes(model.preprocessing?.channels));
  if (JSON.stringify(usable) === JSON.stringify(views.map((view) => view.model)) && usable.length) return false;
  views = usable.map(makeView);
  const none = "No grey or RGB export of tfinv is served yet. Run tfinv export, and it will appear here.";
  byId("models").replaceChildren(...(views.length ? views.map((view) => view.card) : [none]));
  return true;
}

function guess(name, share) {
  const item = copyOf("guess");
  item.querySelector(".class").textContent = item.title = name;
  item.querySelector("progress").value = share;
  item.querySelector(".share").textContent = `${Math.round(100 * share)}%`;
  return item;
}

async function show(view, moves, invert) {
  const { model, card } = view, verdict = card.querySelector(".verdict");
  try {
    if (view.picture !== picture || view.invert !== invert) {
      const source = picture, still = toCanvas(source, model.preprocessing, invert);
      Object.assign(view, { picture: source, invert, still, before: await classify(model, still) });
    }
    const moved = warp(view.still, moves), after = await classify(model, moved);
    const hasChanged = after.class_id !== view.before.class_id;
    const ranked = [...after.probabilities.entries()].sort((a, b) => b[1] - a[1]).slice(0, 3);
    draw(moved, card.querySelector("canvas"));
    card.classList.toggle("changed", hasChanged);
    verdict.textContent = hasChanged ? `${after.class_name}, was ${view.before.class_name}` : after.class_name;
    card.querySelector("ol").replaceChildren(...ranked.map(([index, share]) => guess(model.class_names[index], share)));
  } catch (error) {
    verdict.textContent = `No answer: ${error.message}`;
    card.querySelector("ol").replaceChildren();
  }
}

// One round of requests at a time: moves made meanwhile are answered together by the next.
async function update() {
  for (const slider of sliders) slider.nextElementSibling.value = slider.value + slider.nextElementSibling.dataset.unit;
  isStale = true;
  if (isBusy) return;
  byId("models").ariaBusy = isBusy = true;
  while (isStale) {
    isStale = false;
    const moves = Object.fromEntries(sliders.map((slider) => [slider.name, slider.valueAsNumber]));
    await Promise.all(views.map((view) => show(view, moves, form.elements.invert.checked)));
  }
  byId("models").ariaBusy = isBusy = false;
}

// Transparency lies on white, as in training. The browser has applied any EXIF rotation.
function usePicture(image) {
  const shrink = Math.min(1, LARGEST_SIDE / Math.max(image.width, image.height));
  const [width, height] = [image.width, image.height].map((side) => Math.ceil(side * shrink));
  const context = new OffscreenCanvas(width, height).getContext("2d");
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, width, height);
  context.drawImage(image, 0, 0, width, height);
  picture = context.getImageData(0, 0, width, height);
  byId("preview").getContext("2d").drawImage(context.canvas, 0, 0, 96, 96);
}

async function useFile(file) {
  if (!file) return;
  try {
    usePicture(await createImageBitmap(file, { colorSpaceConversion: "none" }));
    byId("message").textContent = "";
    update();
    byId("file-name").textContent = file.name;
  } catch {
    byId("message").textContent = `${file.name} is not an image that this browser can read. Try a PNG or a JPEG.`;
  }
}

function printedDigit() {
  const context = new OffscreenCanvas(112, 112).getContext("2d");
  context.fillRect(0, 0, 112, 112);
  Object.assign(context, { fillStyle: "white", font: "104px sans-serif", textAlign: "center" });
  context.fillText("3", 56, 94);
  return context.canvas;
}

async function watchModels() {
  if (await listModels().catch(() => false)) update();
  setTimeout(watchModels, 3000);
}

form.addEventListener("input", update);
byId("reset").addEventListener("click", () => {
  for (const slider of sliders) slider.value = slider.defaultValue;
  update();
});
byId("file").addEventListener("change", (event) => useFile(event.target.files[0]));
document.addEventListener("paste", (event) => useFile(event.clipboardData.files[0]));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  useFile(event.dataTransfer.files[0]);
});
usePicture(printedDigit());
watchModels();
