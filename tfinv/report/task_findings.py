"""What is found only of tags, embeddings, masks or boxes. Each restates measured figures."""

from collections.abc import Iterator, Sequence

from tfinv.report.breakdowns import FEWEST_IMAGES_OF_A_PART, part_of, worst_first
from tfinv.report.stride import stride_of
from tfinv.results.results import Results
from tfinv.results.row import Row, at_curve_ends, overall, select
from tfinv.results.verdicts import fragile_from, is_judged
from tfinv.results.wording import done, listed, percent, severity, share

_MOST_MODELS = 3
_MOST_PARTS = 3


def task_findings(results: Results) -> list[str]:
    """Returns those of the weakest few models that have a verdict."""
    weakest = [each.weakest[0] for each in results.verdicts.values() if each.weakest]
    weakest = sorted((row for row in weakest if not row.task.classifies), key=severity)[::-1]
    found: list[str] = []
    for worst in weakest[:_MOST_MODELS]:
        own = at_curve_ends(select(results.figures, model=worst.model, apart=None))
        # Whole-pixel shifts have no floor, which a class or a size is not told apart from.
        shifted = select(own, transform="translate") if worst.floor else []
        rows = shifted or select(own, transform=worst.transform)
        if (verdict := results.verdicts[worst.model]).word == "stable":
            found += _hiding_floor(verdict.weakest)
        found += [*_stride(results, worst.model), *_parts(rows), *_similarity(overall(own))]
    return found


def with_interval(row: Row, digits: int = 2) -> str:
    return f"{row.value:.{digits}f} ({row.ci_low:.{digits}f} to {row.ci_high:.{digits}f})"


def _hiding_floor(weakest: Sequence[Row]) -> Iterator[str]:
    """Of a stable model that would be fragile but for its floor."""
    excused = [row for row in weakest if row.floor and row.value + row.floor >= fragile_from(row)]
    for row in sorted(excused, key=lambda row: -row.value)[:1]:
        yield (
            f"{row.model} counts as stable only because of its floor. When images are {done(row)}, "
            f"{percent(row.value, row)} of its {row.task.unit} change, but interpolation alone "
            f"changes {percent(row.floor or 0, row)}, and a smaller fault would not show. If your "
            "images are ever resampled or out of focus, that matters by itself. To judge it, add "
            "--blur 0.5."
        )


def _stride(results: Results, model: str) -> Iterator[str]:
    sweep = results.arrays.get(f"shift_sweep/{model}")
    if sweep is not None and (stride := stride_of(sweep)):
        on, off = (f"{100 * each:.2g}%" for each in stride[1:])
        yield (
            f"The masks of {model} show a stride of {stride.pixels} px. In {len(sweep)} images, "
            f"shifts by a multiple of that change {on} of the pixels on average, and the other "
            f"shifts up to {sweep.shape[1]} px change {off}. If you cut large images into tiles, "
            f"start each at a multiple of {stride.pixels} px at the model's scale, or of the "
            "network's whole stride if that is larger. They then agree better where they overlap."
        )


def _parts(rows: Sequence[Row]) -> Iterator[str]:
    parts = worst_first([row for row in rows if part_of(row)])
    parts = [row for row in parts if row.n >= FEWEST_IMAGES_OF_A_PART]
    if not parts or parts[0].value == parts[0].task.metrics[parts[0].metric].unchanged:
        return
    first, task = parts[0], parts[0].task
    when = f"When images are {done(first)},"
    floor = " Interpolation alone causes some of that." * any(row.floor for row in rows)
    if task.has_pixels:
        yield (
            f"{when} the class of {first.model} that overlaps least with itself is "
            f"“{first.class_name}”, with an IoU of {share(first)} over the {first.n:,} images "
            f"that have it.{floor}"
        )
    elif task.moves_with_image:
        sizes = listed(f"{share(row)} of its {row.subset} boxes" for row in parts)
        yield f"{when} {first.model} loses or gains {sizes}.{floor}"
    else:
        tags = [row for row in parts[:_MOST_PARTS] if row.value]
        counts = listed(f"“{row.class_name}” in {share(row)} of {row.n:,}" for row in tags)
        yield (
            f"{when} {'these tags' if tags[1:] else 'this tag'} of {first.model} "
            f"waver{'' if tags[1:] else 's'} most, among the images that have the tag before or "
            f"after: {counts}."
        )


def _similarity(rows: Sequence[Row]) -> Iterator[str]:
    """It is of the transform that moves an embedding furthest."""
    judged = filter(is_judged, select(rows, metric="similarity"))
    for own in sorted(judged, key=lambda row: row.value)[:1]:
        (other,) = select(rows, metric="unrelated_similarity", transform=own.transform)
        yield (
            f"When images are {done(own)}, {own.model} gives them a cosine of "
            f"{with_interval(own, 3)} with their own originals, and of {with_interval(other, 3)} "
            "with unrelated images."
        )
