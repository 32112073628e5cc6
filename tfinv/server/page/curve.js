// A model's confidence along one slider.

/** Returns the slider's values at which the curve is measured. */
export function stopsOf(slider) {
  const step = Number(slider.dataset.curveStep || slider.step || 1), count = Math.round((slider.max - slider.min) / step) + 1;
  return Array.from({ length: count }, (_, index) => +(Number(slider.min) + index * step).toFixed(2));
}

/** Draws points of {value, confidence, hasChanged}, which may so far be only the first few stops. */
export function drawCurve(figure, slider, points, className) {
  const stops = stopsOf(slider), across = (value) => (value - slider.min) / (slider.max - slider.min);
  const half = 0.5 / (stops.length - 1), changed = points.filter((point) => point.hasChanged);
  const band = ({ value }) => `M${Math.max(across(value) - half, 0)} 0H${Math.min(across(value) + half, 1)}V1H${Math.max(across(value) - half, 0)}Z`;
  const line = points.map(({ value, confidence }, index) => `${index ? "L" : "M"}${across(value)} ${1 - confidence}`).join("");
  const paths = { bands: changed.map(band).join(""), line, area: line && `${line}V1H0Z`, here: `M${across(slider.value)} 0V1` };
  for (const [name, path] of Object.entries(paths)) figure.querySelector(`.${name}`).setAttribute("d", path);

  const { unit } = slider.dataset, labels = [slider.min + unit, slider.previousElementSibling.textContent, slider.max + unit];
  figure.querySelectorAll(".axis span").forEach((span, index) => (span.textContent = labels[index]));
  const count = changed.length ? `The prediction changes at ${changed.length} of ${stops.length} stops.` : `The prediction holds at all ${stops.length} stops.`;
  const caption = `Confidence in “${className}”, 0 to 100%. ${points.length === stops.length ? count : ""}`;
  figure.querySelector("figcaption").textContent = points.length ? caption : "";
}
