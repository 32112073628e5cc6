// The controls, and the list of models.

import { Card } from "./card.js";
import { listModels } from "./connection.js";
import { fitSlider, repairFor } from "./repairs.js";
import { say } from "./say.js";

const MILLISECONDS_BETWEEN_LISTINGS = 1000;
const NO_MODEL = "No grey or RGB export of tfinv is served yet. Run tfinv export, and it will appear here.";
const ON_PAPER = "This is dark on light. If a model learnt light on black, as from MNIST, tick Invert.";
const INVERTED_TO_PAPER = "Invert has made this dark on light. If a model learnt light on black, as from MNIST, untick it.";
const PREVIEW = { resizeWidth: 144, resizeQuality: "high" };

const byId = (id) => document.getElementById(id);
const form = byId("controls"), sliders = [...form.querySelectorAll("[type=range]")];
let cards, picture, newestFile, unopened, sliderInHand = sliders[0];

function showProgress() {
  byId("models").ariaBusy = !cards || cards.some((card) => card.isBusy);
  const refusal = cards?.find((card) => card.refusal)?.refusal;
  say(byId("message"), unopened || (refusal ? `${picture.name}: ${refusal}` : ""));
  say(byId("hint"), cards?.some((card) => card.seesInkOnPaper) ? (form.invert.checked ? INVERTED_TO_PAPER : ON_PAPER) : "");
}

function update() {
  const models = (cards ?? []).map((card) => card.model);
  form.zoom.parentElement.hidden = !models.some((model) => model.repaired);
  for (const slider of sliders) {
    fitSlider(slider, models, form.zoom.checked);
    slider.ariaValueText = slider.nextElementSibling.textContent = slider.value + slider.dataset.unit;
    slider.parentElement.classList.toggle("in-hand", slider === sliderInHand);
  }
  const moves = { ...Object.fromEntries(sliders.map((slider) => [slider.name, slider.valueAsNumber])), mirror: form.mirror.checked };
  for (const card of cards ?? [])
    card.show({ picture, invert: form.invert.checked, moves, slider: sliderInHand, repair: repairFor(card.model, models) });
  showProgress();
}

function useModels({ models, ...limits }) {
  const usable = models.filter((model) => [1, 3].includes(model.preprocessing?.channels));
  const cardOf = (model) => cards?.find((card) => card.model.load_id === model.load_id);
  if (cards?.length === usable.length && usable.every(cardOf)) return;
  cards = usable.map((model) => cardOf(model) ?? new Card(model, limits, showProgress));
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

async function printedDigit() {
  const context = new OffscreenCanvas(112, 112).getContext("2d");
  context.fillRect(0, 0, 112, 112);
  Object.assign(context, { fillStyle: "white", font: "104px sans-serif", textAlign: "center" });
  context.fillText("3", 56, 94);
  return new File([await context.canvas.convertToBlob()], "A printed 3");
}

async function useFile(file) {
  if (!file) return;
  newestFile = file;
  // A copy, so that every model gets the same bytes even if the file is edited later.
  const copy = await file.arrayBuffer().then((bytes) => new File([bytes], file.name), () => null);
  // The server reads more formats than a browser, which then shows no preview.
  const preview = await createImageBitmap(copy, PREVIEW).catch(() => null);
  if (file !== newestFile) return;
  unopened = copy ? "" : `${file.name} cannot be opened. Choose an image file.`;
  if (copy) {
    picture = copy;
    byId("file-name").textContent = file.name;
    const canvas = Object.assign(byId("preview"), { hidden: !preview, width: preview?.width, height: preview?.height });
    if (preview) canvas.getContext("2d").drawImage(preview, 0, 0);
  }
  update();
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
byId("file").addEventListener("change", ({ target }) => {
  useFile(target.files[0]);
  target.value = ""; // or the same file, chosen again, would be no change
});
document.addEventListener("paste", (event) => useFile(event.clipboardData.files[0]));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  useFile(event.dataTransfer.files[0]);
});
await useFile(await printedDigit());
watchModels();
