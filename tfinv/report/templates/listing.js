// Sorts and filters each list of changed images. Without scripts, the whole list still shows.
for (const listing of document.querySelectorAll(".listing")) {
  const form = listing.querySelector("form");
  const list = listing.querySelector("ul");
  const images = [...list.children];
  const changes = [...form.elements.change.options].map((option) => option.value);
  const name = (image) => image.querySelector("small").textContent;
  const firstChange = (image) => changes.indexOf(image.querySelector("[data-change]").dataset.change);
  const orders = {
    rank: () => 0,
    confidence: (a, b) => b.dataset.confidence - a.dataset.confidence,
    class: (a, b) => a.dataset.class - b.dataset.class,
    change: (a, b) => firstChange(a) - firstChange(b),
    name: (a, b) => name(a).localeCompare(name(b), undefined, { numeric: true }),
  };

  const show = () => {
    const wanted = Object.fromEntries(new FormData(form));
    for (const image of images) {
      const lines = [...image.querySelectorAll("[data-change]")];
      for (const line of lines) line.hidden = Boolean(wanted.change) && line.dataset.change !== wanted.change;
      image.hidden = lines.every((line) => line.hidden) || (Boolean(wanted.class) && image.dataset.class !== wanted.class);
    }
    list.append(...[...images].sort(orders[wanted.order]));
    list.scrollTop = 0;
    form.querySelector("output").textContent = `${images.filter((image) => !image.hidden).length} of ${images.length} images`;
  };

  form.addEventListener("change", show);
  form.hidden = false;
  show();
}
