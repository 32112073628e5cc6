// Images as {height, width, channels, values}, prepared and moved by the rules of tfinv's Python side.

const LUMA = [0.299, 0.587, 0.114];
// Pillow's filters: how far each reaches, and its weight at a distance.
const FILTERS = {
  bilinear: { radius: 1, weight: (d) => 1 - d },
  bicubic: { radius: 2, weight: (d) => (d < 1 ? (1.5 * d - 2.5) * d * d + 1 : ((2.5 - 0.5 * d) * d - 4) * d + 2) },
};
const BLANK = 0.03; // how far a pixel of an empty background may stray
// For each edge, the position whose value any whole position takes. Outside the image, `at` reads zero.
const FOLDS = {
  zeros: (index) => index,
  replicate: (index, size) => Math.min(Math.max(index, 0), size - 1),
  reflect: (index, size) => {
    if (index >= 0 && index < size) return index;
    const period = Math.max(2 * size - 2, 1), inPeriod = Math.abs(index) % period;
    return Math.min(inPeriod, period - inPeriod);
  },
};

const list = (length, item) => Array.from({ length }, (_, index) => item(index));
const mix = (from, to, part) => from + (to - from) * part;

function make(height, width, channels, valueAt) {
  const values = new Float32Array(height * width * channels);
  for (let y = 0, index = 0; y < height; y++)
    for (let x = 0; x < width; x++)
      for (let channel = 0; channel < channels; channel++) values[index++] = valueAt(y, x, channel);
  return { height, width, channels, values };
}

function at({ height, width, channels, values }, y, x, channel) {
  return y < 0 || x < 0 || y >= height || x >= width ? 0 : values[(y * width + x) * channels + channel];
}

// For each output position, the [input position, weight] pairs of an anti-aliased filter.
// The side is resized to `resized`, of which the middle `to` positions stay.
function taps(from, resized, to, filter) {
  const step = from / resized, stretch = Math.max(step, 1), reach = stretch * filter.radius;
  const half = (resized - to) / 2, start = half % 1 ? 2 * Math.round(half / 2) : half; // a tie goes to the even one
  return Array.from({ length: to }, (_, position) => {
    const centre = (start + position + 0.5) * step - 0.5, pairs = [];
    for (let tap = Math.max(Math.ceil(centre - reach), 0); tap < Math.min(centre + reach, from); tap++)
      pairs.push([tap, filter.weight(Math.abs(tap - centre) / stretch)]);
    const total = pairs.reduce((sum, [, weight]) => sum + weight, 0);
    return pairs.map(([tap, weight]) => [tap, weight / total]);
  });
}

export function toCanvas({ data, height, width }, preprocessing, invert) {
  const { image_size: [rows, columns], channels, pad, resize, crop_fraction = 1, resampling = "bilinear" } = preprocessing;
  const source = make(height, width, channels, (y, x, channel) => {
    const start = 4 * (y * width + x);
    const grey = () => Math.round(LUMA.reduce((sum, weight, n) => sum + weight * data[start + n], 0));
    const value = (channels === 1 ? grey() : data[start + channel]) / 255;
    return invert ? 1 - value : value;
  });
  const [tall, wide] = [rows, columns].map((side) => Math.floor(side / crop_fraction));
  const cover = (least, inProportion) => (resize === "crop" ? Math.max(least, Math.floor(inProportion)) : least);
  const across = taps(width, cover(wide, (width * tall) / height), columns, FILTERS[resampling]);
  const down = taps(height, cover(tall, (height * wide) / width), rows, FILTERS[resampling]);
  const narrow = make(height, columns, channels, (y, x, channel) =>
    across[x].reduce((sum, [tap, weight]) => sum + weight * at(source, y, tap, channel), 0));
  const resized = make(rows, columns, channels, (y, x, channel) =>
    down[y].reduce((sum, [tap, weight]) => sum + weight * at(narrow, tap, x, channel), 0));
  return make(rows + 2 * pad, columns + 2 * pad, channels, (y, x, channel) =>
    Math.min(Math.max(at(resized, y - pad, x - pad, channel), 0), 1));
}

function median(values) {
  const sorted = Float32Array.from(values).sort(), middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

/** Returns what to fill in where a move leaves a gap: the rule of tfinv/data/edges.py, for one canvas. */
export function fittingEdge(image, pad) {
  if (pad) return "zeros";
  const { height, width, channels } = image;
  const colourAt = (y, x) => list(channels, (channel) => at(image, y, x, channel));
  const rim = [
    ...[0, height - 1].flatMap((y) => list(width, (x) => colourAt(y, x))),
    ...[0, width - 1].flatMap((x) => list(height, (y) => colourAt(y, x))),
  ];
  const background = list(channels, (channel) => median(rim.map((colour) => colour[channel])));
  const blank = rim.filter((colour) => colour.every((value, channel) => Math.abs(value - background[channel]) <= BLANK));
  if (blank.length < 0.75 * rim.length) return "reflect";
  return Math.max(...background) <= BLANK ? "zeros" : "replicate";
}

export const AT_REST = { dx: 0, dy: 0, degrees: 0, scale: 1, turns: 0, mirror: false };

// Gives the quarter turns, mirrors, scales, rotates clockwise, then shifts, about the centre. Each output
// pixel undoes these one by one, to find the point that it shows, and samples that bilinearly.
export function warp(image, { dx, dy, degrees, scale, turns, mirror }, edge) {
  const { height, width, channels } = image, fold = FOLDS[edge];
  const [cos, sin] = [Math.cos, Math.sin].map((ratio) => +(ratio((degrees * Math.PI) / 180) / scale).toFixed(9));
  const [quarterCos, quarterSin] = [[1, 0], [0, 1], [-1, 0], [0, -1]][turns];
  const middleX = (width - 1) / 2, middleY = (height - 1) / 2;
  const values = new Float32Array(image.values.length);
  // Not by `make`, which would find the four neighbours again for each channel.
  for (let y = 0, index = 0; y < height; y++)
    for (let x = 0; x < width; x++) {
      const shiftedX = x - middleX - dx, shiftedY = y - middleY - dy;
      const right = (cos * shiftedX + sin * shiftedY) * (mirror ? -1 : 1), down = cos * shiftedY - sin * shiftedX;
      const row = quarterCos * down - quarterSin * right + middleY, column = quarterCos * right + quarterSin * down + middleX;
      const y0 = Math.floor(row), x0 = Math.floor(column), partY = row - y0, partX = column - x0;
      const top = fold(y0, height), bottom = fold(y0 + 1, height), first = fold(x0, width), second = fold(x0 + 1, width);
      for (let channel = 0; channel < channels; channel++) {
        const upper = mix(at(image, top, first, channel), at(image, top, second, channel), partX);
        const lower = mix(at(image, bottom, first, channel), at(image, bottom, second, channel), partX);
        values[index++] = mix(upper, lower, partY);
      }
    }
  return { height, width, channels, values };
}

export function toLists(image) {
  return list(image.height, (y) => list(image.width, (x) =>
    list(image.channels, (channel) => Math.round(at(image, y, x, channel) * 1e4) / 1e4)));
}

export function draw(image, canvas) {
  const { height, width, channels } = image;
  const rgba = make(height, width, 4, (y, x, channel) => (channel === 3 ? 255 : 255 * at(image, y, x, channel % channels)));
  Object.assign(canvas, { width, height });
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(rgba.values), width, height), 0, 0);
}
