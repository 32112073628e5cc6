"""The test images for a set of models: from the right source, and labelled as the models count."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from tfinv.data.arrays import flat_labels, from_arrays
from tfinv.data.image_set import ImageSet
from tfinv.data.sources import Source
from tfinv.errors import InputError, whole_number
from tfinv.files import PathLike
from tfinv.loading.models import Found
from tfinv.progress import Progress


def matching_test_set(
    models: Sequence[Found],
    images: ArrayLike | None,
    labels: ArrayLike | None,
    data: PathLike | None,
    limit: int | None,
    image_size: tuple[int, int] | None,
    progress: Progress,
) -> ImageSet:
    """Returns the given arrays, or the test split of `data` or of the models' own source."""
    if limit is not None:
        whole_number("--limit", limit, 1)
    if (images is None) != (labels is None) or (images is not None and data is not None):
        raise InputError("Pass `images` with `labels`, or `data`, but not a mix of them.")
    class_names = _shared_classes(models)
    if images is not None and labels is not None:
        test_set = from_arrays(images, labels)
        if flat_labels(labels, test_set.name).dtype.kind != "U":
            return test_set.sample(limit)  # numbers are the model's own output positions
    else:
        source = _own_source(models) if data is None else Source.parse(data)
        sizes = [
            model.card.preprocessing.image_size for model in models if model.card.preprocessing
        ]
        size = sizes[0] if sizes else image_size
        test_set = source.read("test", limit=limit, image_size=size, progress=progress)
        if limit and class_names and set(class_names) < set(test_set.class_names):
            # The limit must count images of the models' classes.
            test_set = source.read("test", limit=limit, image_size=size, classes=class_names)
    return _relabelled(test_set, class_names).sample(limit)


def _own_source(models: Sequence[Found]) -> Source:
    sources = {(s.kind, s.location): s for model in models if (s := model.card.source)}
    if not sources:
        raise InputError(f"{models[0].name} does not record its data. Pass --data, such as mnist.")
    if len(sources) > 1:
        listed = " and ".join(location for _, location in sources)
        raise InputError(f"The models were trained on {listed}. Pass --data to pick one test set.")
    return next(iter(sources.values()))


def _shared_classes(models: Sequence[Found]) -> tuple[str, ...] | None:
    named = [(model.name, model.card.class_names) for model in models if model.card.class_names]
    if not named:
        return None
    first, names = named[0]
    for other, other_names in named[1:]:
        by_position = len(other_names) == len(names) and _match_by_position(names, other_names)
        if other_names != names and not by_position:
            raise InputError(
                f"{first} and {other} have different classes, so they cannot be compared. "
                "Evaluate them one at a time."
            )
    return names


def _relabelled(data: ImageSet, names: Sequence[str] | None) -> ImageSet:
    """Matches classes by name, and leaves out those that the models were not trained on."""
    if names is None or _match_by_position(names, data.class_names):
        return data
    is_nested = set(names) <= set(data.class_names) or set(data.class_names) <= set(names)
    if is_nested and len(relabelled := data.with_classes(names)):
        return relabelled
    raise InputError(
        f"The model knows the classes {_some(names)}, but {data.name} has "
        f"{_some(data.class_names)}. Use data with the model's classes."
    )


def _match_by_position(first: Sequence[str], second: Sequence[str]) -> bool:
    """Tells whether one side only numbers its classes, and the other has real names."""
    is_numbered = any(list(names) == list(map(str, range(len(names)))) for names in (first, second))
    return is_numbered and not set(first) & set(second)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (", ..." if len(names) > 4 else "")
