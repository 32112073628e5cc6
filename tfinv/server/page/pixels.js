// Images as {height, width, channels, values}, padded and moved by the rules of tfinv's Python side.

const BLANK = 0.03; // how far a pixel of an empty background may stray
const PAPER = { darkest: 0.35, uneven: 0.15, ink: 0.1 }; // its own shade, how far that varies, and how much darker ink is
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

/** Returns the image in the server's nested lists. */
export function fromLists(rows) {
  return make(rows.length, rows[0].length, rows[0][0].length, (y, x, channel) => rows[y][x][channel]);
}

export function padded(image, pad) {
  return make(image.height + 2 * pad, image.width + 2 * pad, image.channels, (y, x, channel) => at(image, y - pad, x - pad, channel));
}

function median(values) {
  const sorted = Float32Array.from(values).sort(), middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

// The colour of three quarters of the rim, give or take `stray`, if it has one.
function backgroundOf(image, stray) {
  const { height, width, channels } = image;
  const colourAt = (y, x) => list(channels, (channel) => at(image, y, x, channel));
  const rim = [
    ...[0, height - 1].flatMap((y) => list(width, (x) => colourAt(y, x))),
    ...[0, width - 1].flatMap((x) => list(height, (y) => colourAt(y, x))),
  ];
  const background = list(channels, (channel) => median(rim.map((colour) => colour[channel])));
  const blank = rim.filter((colour) => colour.every((value, channel) => Math.abs(value - background[channel]) <= stray));
  return blank.length < 0.75 * rim.length ? null : background;
}

/** Returns what to fill in where a move leaves a gap: the rule of tfinv/data/edges.py, for one canvas. */
export function fittingEdge(image, pad) {
  if (pad) return "zeros";
  const background = backgroundOf(image, BLANK);
  if (!background) return "reflect";
  return Math.max(...background) <= BLANK ? "zeros" : "replicate";
}

/** Returns the background's shade, if the image is grey and shows something dark on a plain, light one. */
export function paperOf(image) {
  const paper = image.channels === 1 && backgroundOf(image, PAPER.uneven)?.[0];
  const count = (direction) => image.values.filter((value) => direction * (value - paper) > PAPER.ink).length;
  return paper > PAPER.darkest && count(-1) > count(1) ? paper : null;
}

/** Paper becomes black. In a photo it is grey, and would else leave a grey square that no model has seen. */
export function inverted(image) {
  const white = paperOf(image) ?? 1;
  return { ...image, values: image.values.map((value) => Math.max(1 - value / white, 0)) };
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
