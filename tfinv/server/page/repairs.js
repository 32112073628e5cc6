// The ranges that the served repairs were made for: which one a card marks, and how far the sliders go.

const ZOOM = 2; // A zoomed slider goes this many times as far as the repair, to show where that ends.

const taskOf = ({ class_names: names, preprocessing: { image_size: size, pad } }) => JSON.stringify([names, size, pad]);

/** Returns the model if it is a repair, or else a repair of its classes and size, so that the two compare. */
export function repairFor(model, models) {
  return [model, ...models].find((other) => other.repaired && taskOf(other) === taskOf(model));
}

/** Sets a slider's ends so that it covers every repair and, if zoomed, little more. */
export function fitSlider(slider, models, isZoomed) {
  const repaired = models.flatMap((model) => model.repaired?.[slider.name] ?? []);
  const rest = Number(slider.defaultValue), step = Number(slider.step || 1);
  const whole = [...slider.dataset.ends.split(" ").map(Number), ...repaired];
  const wanted = isZoomed && repaired.length ? repaired.map((end) => rest + ZOOM * (end - rest)) : whole;
  const onStep = (value, round) => +(step * round(+(value / step).toFixed(6))).toFixed(2);
  const least = Math.max(Math.min(...wanted), Math.min(...whole)), most = Math.min(Math.max(...wanted), Math.max(...whole));
  slider.min = Math.max(onStep(least, Math.floor), slider.dataset.floor ?? -Infinity);
  slider.max = onStep(most, Math.ceil);
}
