// The user's picture as ImageData: upright, and with transparency laid on white, as in training.

const LARGEST_SIDE = 1024;
const ORIENTATION_TAG = 0x0112;
// For each EXIF orientation, the canvas transform that sets the picture upright about its centre.
const UPRIGHT = {
  2: [-1, 0, 0, 1], 3: [-1, 0, 0, -1], 4: [1, 0, 0, -1],
  5: [0, 1, 1, 0], 6: [0, 1, -1, 0], 7: [0, -1, -1, 0], 8: [0, -1, 1, 0],
};

export async function readPicture(file) {
  const bytes = new Uint8Array(await file.arrayBuffer()), orientation = takeWebpOrientation(bytes);
  const image = await createImageBitmap(new Blob([bytes], { type: file.type }), { colorSpaceConversion: "none" });
  const shrink = Math.min(1, LARGEST_SIDE / Math.max(image.width, image.height));
  const [width, height] = [image.width, image.height].map((side) => Math.ceil(side * shrink));
  const transform = UPRIGHT[orientation] ?? [1, 0, 0, 1];
  const canvas = transform[0] ? new OffscreenCanvas(width, height) : new OffscreenCanvas(height, width);
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.setTransform(...transform, canvas.width / 2, canvas.height / 2);
  context.drawImage(image, -width / 2, -height / 2, width, height);
  return context.getImageData(0, 0, canvas.width, canvas.height);
}

export function printedDigit() {
  const context = new OffscreenCanvas(112, 112).getContext("2d");
  context.fillRect(0, 0, 112, 112);
  Object.assign(context, { fillStyle: "white", font: "104px sans-serif", textAlign: "center" });
  context.fillText("3", 56, 94);
  return context.getImageData(0, 0, 112, 112);
}

// Browsers apply the EXIF orientation of other formats, but not all of them that of a WebP. This
// returns it, and renames its chunk so that no browser applies it a second time.
function takeWebpOrientation(bytes) {
  const view = new DataView(bytes.buffer), word = (at) => String.fromCharCode(...bytes.subarray(at, at + 4));
  if (word(0) !== "RIFF" || word(8) !== "WEBP") return 1;
  for (let at = 12; at + 8 <= bytes.length; ) {
    const size = view.getUint32(at + 4, true);
    if (word(at) === "EXIF") {
      bytes.set(new TextEncoder().encode("JUNK"), at);
      return orientationIn(view, at + (word(at + 8) === "Exif" ? 14 : 8));
    }
    at += 8 + size + (size % 2);
  }
  return 1;
}

function orientationIn(view, tiffStart) {
  try {
    const isLittleEndian = view.getUint16(tiffStart) === 0x4949, short = (at) => view.getUint16(at, isLittleEndian);
    const directory = tiffStart + view.getUint32(tiffStart + 4, isLittleEndian);
    for (let index = 0; index < short(directory); index++) {
      const entry = directory + 2 + 12 * index;
      if (short(entry) === ORIENTATION_TAG) return short(entry + 8);
    }
  } catch {
    // The metadata is cut off, and the picture may still be sound.
  }
  return 1;
}
