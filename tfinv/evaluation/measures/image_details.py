"""What results keep of single images, so that a report and `images.csv` can name them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import ImageSet
from tfinv.evaluation.measures.draws import Draw
from tfinv.evaluation.scoring.evaluator import Evaluator
from tfinv.matching.comparison import SeedGroup
from tfinv.results.per_image import Array
from tfinv.spelling import escaped
from tfinv.tasks.classification import Classification
from tfinv.transforms.files import RESIZERS
from tfinv.transforms.table import TRANSFORMS, describe_amounts


def image_names(data: ImageSet, in_the_sample: NDArray[np.int64]) -> Array:
    """Returns each image's file, or else its index in its array or, failing that, the sample."""
    if data.files is not None:
        return np.array(list(map(escaped, data.files)))
    return in_the_sample if data.positions is None else data.positions


def untransformed_details(evaluator: Evaluator, group: SeedGroup, names: Array) -> dict[str, Array]:
    details = {"name": names}
    if not isinstance(task := group.seeds[0].task, Classification):
        kept = evaluator.clean[group.index]
        details["prediction_text"] = np.array([task.describe(each) for each in kept])
        if (targets := evaluator.comparison.labels_of(group.index.start)) is not None:
            details["label_text"] = np.array(task.describe_labels(targets))
        return details
    clean = evaluator.clean[group.index]
    outputs = range(max(each.shape[1] for each in clean))
    own_names = group.seeds[0].class_names
    named = own_names and not evaluator.data.class_names and len(own_names) == len(outputs)
    confidences = [task.probabilities(each).max(axis=1) for each in clean]
    details |= {
        "class_names": np.array(
            own_names if named else [*map(evaluator.comparison.class_name, outputs)]
        ),
        "prediction": evaluator.predictions[group.index].astype(np.int32),
        "confidence": np.array(confidences, np.float32),
    }
    labels = evaluator.data.labels
    return details if labels is None else details | {"label": labels.astype(np.int32)}


def draw_details(draw: Draw, group: SeedGroup, originals: Array) -> dict[str, Array]:
    """`originals` are the names of the images of the whole sample."""
    task = group.seeds[0].task
    main = task.main_metric
    details = {
        "changed": draw.values[main][group.index] > 0,
        "amount": np.full(len(draw.evaluator.data), np.nan),
        "change": np.array(
            [[*_changes(draw, index, main)] for index in range(group.index.start, group.index.stop)]
        ),
    }
    if (name := draw.step.transform) in draw.amounts:
        amounts = draw.amounts[name]
        details["amount"] = TRANSFORMS[name].as_numbers(amounts) if name in TRANSFORMS else amounts
    if "prediction" in draw.values:
        details["prediction"] = draw.values["prediction"][group.index].astype(np.int32)
        return details
    names, after = list(map(str, originals)), []
    for index in range(group.index.start, group.index.stop):
        values = {name: each[index] for name, each in draw.values.items()}
        after.append(task.describe_after(draw.evaluator.clean[index], values, names))
    details["prediction_text"] = np.array(after)
    if task.moves_with_image:
        details["share"] = draw.values[main][group.index].astype(np.float32)
    return details


def _changes(draw: Draw, index: int, main: str) -> Iterator[str]:
    """Words what each image got. Of the resizers, it names all that change its prediction."""
    for image in range(len(draw.evaluator.data)):
        if draw.step.transform == "resizer":
            changing = (
                each for each in RESIZERS if draw.values[f"{each.name}.{main}"][index, image]
            )
            yield "; ".join(each.words for each in changing)
        else:
            yield describe_amounts(draw.amounts, image)
