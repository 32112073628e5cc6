// Text for the parts of the page that a screen reader announces.

/** Writes only what has changed, or a screen reader would repeat it. */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
