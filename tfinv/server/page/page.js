// The controls, and the list of models.

import { Card } from "./card.js";
import { listModels } from "./connection.js";
import { printedDigit, readPicture } from "./picture.js";

const MILLISECONDS_BETWEEN_LISTINGS = 1000;
const NO_MODEL = "No grey or RGB export of tfinv is served yet. Run tfinv export, and it will appear here.";

const byId = (id) => document.getElementById(id);
const form = byId("controls"), sliders = [...form.querySelectorAll("[type=range]")];
let cards, picture, newestFile, sliderInHand = sliders[0];

function showProgress() {
  byId("models").ariaBusy = !cards || cards.some((card) => card.isBusy);
}

function update() {
  for (const slider of sliders) {
    slider.ariaValueText = slider.nextElementSibling.textContent = slider.value + slider.dataset.unit;
    slider.parentElement.classList.toggle("in-hand", slider === sliderInHand);
  }
  const moves = { ...Object.fromEntries(sliders.map((slider) => [slider.name, slider.valueAsNumber])), mirror: form.mirror.checked };
  for (const card of cards ?? []) card.show({ picture, invert: form.invert.checked, moves, slider: sliderInHand });
  showProgress();
}

function useModels({ models, max_batch: maxBatch }) {
  const usable = models.filter((model) => [1, 3].includes(model.preprocessing?.channels));
  const cardOf = (model) => cards?.find((card) => card.model.load_id === model.load_id);
  if (cards?.length === usable.length && usable.every(cardOf)) return;
  cards = usable.map((model) => cardOf(model) ?? new Card(model, maxBatch, showProgress));
  const note = Object.assign(document.createElement("p"), { textContent: NO_MODEL });
  byId("models").replaceChildren(...(cards.length ? cards.map((card) => card.element) : [note]));
  update();
}

async function watchModels() {
  const listing = await listModels();
  setTimeout(watchModels, MILLISECONDS_BETWEEN_LISTINGS);
  if (listing) useModels(listing);
  for (const card of cards ?? []) card.tryAgain();
}

function usePicture(image) {
  picture = image;
  Object.assign(byId("preview"), { width: image.width, height: image.height }).getContext("2d").putImageData(image, 0, 0);
  update();
}

async function useFile(file) {
  if (!file) return;
  newestFile = file;
  const image = await readPicture(file).catch(() => null);
  if (file !== newestFile) return;
  byId("message").textContent = image ? "" : `${file.name} is not an image that this browser can read. Try a PNG or a JPEG.`;
  if (!image) return;
  byId("file-name").textContent = file.name;
  usePicture(image);
}

function useControl({ target }) {
  if (sliders.includes(target)) sliderInHand = target;
  update();
}

form.addEventListener("input", useControl);
form.addEventListener("focusin", useControl);
byId("reset").addEventListener("click", () => {
  for (const slider of sliders) slider.value = slider.defaultValue;
  form.mirror.checked = false;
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
