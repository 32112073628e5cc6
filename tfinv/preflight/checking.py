"""Finds what would make a model's figures meaningless. It names a remedy, and applies none."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import describe_shape
from tfinv.data.images.preprocessing import NORMALISATION
from tfinv.errors import InputError, warn
from tfinv.loading.class_labels import BACKGROUND, are_imagenets
from tfinv.loading.model import Model
from tfinv.preflight import conventions, other_tasks
from tfinv.preflight.conventions import Rival
from tfinv.preflight.sample import Sample
from tfinv.progress import Progress
from tfinv.results.record import Doubt
from tfinv.results.wording import listed
from tfinv.spelling import format_value, spell, spell_all
from tfinv.statistics import (
    beats_chance,
    chance_of,
    class_weights,
    mean_over_classes,
    sign_test,
)
from tfinv.tasks.classification import Classification
from tfinv.tasks.task import FEWEST_IMAGES, BeforeAndAfter

_REPEATED_IMAGES = 8
_ROUNDING = 1e-3  # of the largest score
_SWAY_BY_THE_BATCH = 0.1  # quantising on the fly moves a probability by less
_LARGEST_SHARE_OF_ONE_CLASS = 0.9
_LEAST_GAIN_BY_REORDERING = 0.1
_SOURCES_OF_THE_RANGE = {"read": " (read from the model)", "assumed": " (assumed)"}
_OUTPUTS = {
    "sigmoids": "a sigmoid for each tag",
    "fractions": "numbers from 0 to 1",
    "tag_logits": "a logit for each tag",
    "embedding": "an embedding",
    "values": "values that are no class scores",
    "mask_logits": "masks of logits",
    "mask_probabilities": "masks of probabilities",
    "mask_sigmoids": "masks of sigmoids",
    "mask_classes": "masks of classes",
}


def doubt_about(sample: Sample, distinct_images: int) -> Doubt | None:
    """Returns the first cause that is found, since one fault shows as several."""
    name = sample.model.name
    fewest = sample.model.task.fewest_images
    if distinct_images < fewest:
        copies = f"only {distinct_images:,} of its {len(sample):,} images differ"
        few = copies if distinct_images < len(sample) else f"it has only {len(sample):,}"
        return Doubt(
            "few images",
            f"There are too few images to judge {name} by: {few}, and {fewest} are needed.",
            "Give more images.",
        )
    if not isinstance(sample.model.task, Classification):
        return _unrepeatable(sample) or _of_another_task(sample)
    return (
        _unrepeatable(sample)
        or _no_classifier(sample)
        or _at_chance_or_constant(sample)
        or _wrongly_fed(sample)
        or _classes_out_of_order(sample)
    )


def require_usable(model: Model, progress: Progress, own: Sample | None = None) -> None:
    """The check of `predict` and `export`, which have no labels and give no verdict.

    It refuses a model that would predict wrongly, and warns of one that may be sound. `own` are
    the images that `predict` was given.
    """
    if model.feeding != "recorded":
        progress.say(describe(model))
    model.require_scores_of_classes("`export`" if own is None else "`predict`")
    if model.output == "tag_logits" and own is None:
        raise InputError(
            f"{model.name} gives a logit for each tag, and an export gives probabilities. End it "
            "with a sigmoid."
        )
    scenes = Sample.made_up(model)
    if model.output == "values" and (doubt := _no_classifier(scenes)):
        raise InputError(doubt.in_full)
    # A model that was never trained is as flat, but has no bias, and so no opinion of black.
    is_open = model.feeding == "assumed" and np.ptp(scenes.scores[0])
    if is_open and (rival := conventions.if_blind(scenes)):
        if model.keras_model is None or model.adapter.head.loss:
            raise InputError(_as_doubt(model, rival).in_full)
        progress.say(f"If it is trained, {_as_doubt(model, rival).in_full}")
    doubt = _unrepeatable(scenes)
    if doubt and doubt.cause == "random" and own is None:
        raise InputError(doubt.in_full)
    has_enough = own is not None and len(own) >= FEWEST_IMAGES
    if doubt := doubt or (_wrongly_fed(own) if own and has_enough else None):
        warn(doubt.in_full)


def describe(model: Model) -> str:
    """Says how a model is fed and read, and how that is known."""
    preprocessing = model.preprocessing
    shape = describe_shape(preprocessing.image_shape)
    low, high = preprocessing.input_range
    mean = preprocessing.mean
    std = preprocessing.std
    known = _SOURCES_OF_THE_RANGE.get(str(model.feeding), "")
    parts = [
        f"{model.name} takes {shape} images in {low:g} to {high:g}{known}",
        f"padded by {preprocessing.pad}" if preprocessing.pad else "",
        "blue first" if preprocessing.bgr else "",
        f"mean {','.join(map(format_value, mean))}" if any(mean) else "",
        f"std {','.join(map(format_value, std))}" if set(std) != {1} else "",
        f"and returns {_OUTPUTS.get(str(model.output), _in_short(model))}.",
    ]
    return " ".join([", ".join(filter(None, parts)), *_taken_as_stated(model)])


def _in_short(model: Model) -> str:
    return str(model.output) if isinstance(model.task, Classification) else model.task.name


def _taken_as_stated(model: Model) -> Iterator[str]:
    """Yields a sentence for what its metadata has settled, and one for a class that was added."""
    metadata = model.metadata
    given = model.input_spec
    fits = {"crop": "centre crop", "letterbox": "letterbox"}
    resizing = fits.get(model.preprocessing.resize, "resizing")
    taken = {
        "class names": metadata.labels and not given.class_names,
        "normalisation": metadata.normalisation and not given.states_range,
        resizing: metadata.form and not given.resize,
    }
    if used := [name for name, is_used in taken.items() if is_used]:
        yield f"From {metadata.source}: {', '.join(used)}."
    names = model.class_names or ()
    if names[:1] == (BACKGROUND,) and are_imagenets(names[1:]):
        yield "Its first output is taken as the background, and ImageNet's classes follow."


def _unrepeatable(sample: Sample) -> Doubt | None:
    name = sample.model.name
    batch = np.linspace(0, len(sample) - 1, _REPEATED_IMAGES).astype(int)
    first, second, pair = (sample.score(each) for each in (batch, batch, batch[:2]))
    if np.abs(first - second).max() > _ROUNDING * np.abs(first).max():
        return Doubt(
            "random",
            f"{name} is random: it gives the same images other scores each time.",
            "Switch off the dropout, noise or augmentation that it runs outside training, as a "
            "layer called with training=True does.",
        )
    if (task := sample.model.task).as_class_scores:
        shares = sample.model.classification.probabilities
        sway = np.abs(shares(pair) - shares(first[:2])).max()
    else:
        sway = task.compare(BeforeAndAfter(task.kept(first[:2]), pair, None))["changed"].min()
    if sway > _SWAY_BY_THE_BATCH:
        return Doubt(
            "depends on the batch",
            f"The scores that {name} gives an image depend on the other images in its batch.",
            "Look for a batch norm in training mode, or a softmax over the batch axis.",
        )
    return None


def _no_classifier(sample: Sample) -> Doubt | None:
    model = sample.model
    name = sample.model.name
    is_unexplained = not (model.class_names or model.input_spec.scores or model.adapter.head.loss)
    if model.has_one_output and model.output != "probabilities" and is_unexplained:
        if sample.labels is not None:  # they will tell
            return None
        kind = "logits"
        found = "one number an image, which may be a regression"
    elif model.output == "fractions":
        kind = "probabilities"
        found = "a number from 0 to 1 for each output, as a tagger does"
    elif model.classification.output == "values":
        own = 2 * sample.scores[:, 1] if model.has_one_output else sample.scores
        kind = "probabilities" if own.min() >= 0 and own.max() <= 1 else "logits"
        found = "what looks like an embedding, a regression or the logits of tags"
    else:
        return None
    others = (
        f" To audit it as it is, pass {spell('task', 'embeddings')} or {spell('task', 'tags')}."
    )
    return Doubt(
        "no classifier",
        f"{name} returns {found}, and no scores of classes.",
        f"If it does pick one class, say so with {spell('scores', kind)}."
        + others * (not model.has_one_output),
        {"scores": kind},
    )


def _of_another_task(sample: Sample) -> Doubt | None:
    model = sample.model
    is_open = model.feeding != "recorded"
    if constant := model.task.why_constant(sample.scores):
        words = f"{model.name} {constant}."
        if is_open and (rival := _other_rival(sample) or other_tasks.if_constant(sample)):
            return _as_doubt(model, rival, symptom=words)
        remedy = f"Check that this is its kind of data, how it is fed, and {spell('threshold')}."
        return Doubt("constant", words, remedy)
    if order := other_tasks.tags_in_another_order(sample):
        return Doubt(
            "classes out of order",
            f"The outputs of {model.name} are probably not in the order of the data's tags. They "
            f"fit better as {listed(map(model.task.class_name, order), most=10)}.",
            f"Name its outputs, in their order, with {spell('class_names')}.",
        )
    words = "" if sample.labels is None else other_tasks.misses_the_labels(sample) or ""
    if model.feeding in ("assumed", "read") and (rival := _other_rival(sample)):
        return _as_doubt(model, rival, symptom=words)
    remedy = (
        f"Check that its classes are those of the labels, with {spell('class_names')}, or pass "
        f"{spell('ignore_labels', True)}."
    )
    return Doubt("at chance", words, remedy) if words else None


def _other_rival(sample: Sample) -> Rival | None:
    return None if sample.labels is None else other_tasks.by_labels(sample)


def _at_chance_or_constant(sample: Sample) -> Doubt | None:
    model = sample.model
    labels = sample.labels
    if not (found := _near_chance(sample) or _constant(sample)):
        return None
    cause, words = found
    if model.feeding != "recorded" and (rival := _rival(sample)):
        return _as_doubt(model, rival, symptom=words)
    if doubt_of_order := _classes_out_of_order(sample):
        return doubt_of_order
    if labels is not None and len(np.unique(labels)) == 1:
        remedy = "Give images of several classes."
    elif model.feeding == "recorded":
        remedy = "Check that this is its kind of data, or train it longer."
    else:
        remedy = (
            "None of the usual input ranges and normalisations helps, so check that it is "
            f"trained, that this is its kind of data, and {spell('image_size')}, "
            f"{spell('resize')}, {spell('class_names')} and a table's {spell('label_column')}."
        )
    if labels is None:
        remedy += " If nearly all the images are of one class, give labels or other images."
    return Doubt(cause, words, remedy)


def _near_chance(sample: Sample) -> tuple[str, str] | None:
    labels = sample.labels
    outputs = sample.scores.shape[1]
    if labels is None or beats_chance(sample.predictions, labels, outputs):
        return None
    accuracy = mean_over_classes(sample.predictions == labels, labels)
    chance = chance_of(sample.predictions, labels, outputs)
    return "at chance", (
        f"The accuracy of {sample.model.name}, {accuracy:.1%}, is "
        f"{'below' if accuracy < chance / 2 else 'at or near'} chance ({chance:.1%})."
    )


def _constant(sample: Sample) -> tuple[str, str] | None:
    """With labels each class counts alike, so that a model of uneven classes is not blamed."""
    weights = None if sample.labels is None else class_weights(sample.labels)
    if np.bincount(sample.predictions, weights).max() < _LARGEST_SHARE_OF_ONE_CLASS * len(sample):
        return None
    count = np.bincount(sample.predictions).max()
    return "constant", (
        f"{sample.model.name} gives {count:,} of {len(sample):,} images the same class."
    )


def _wrongly_fed(sample: Sample) -> Doubt | None:
    """A range that was read is tried too, since the layers do not tell of blue first, say."""
    is_open = sample.model.feeding == "assumed"
    is_open |= sample.model.feeding == "read" and sample.labels is not None
    rival = _rival(sample) if is_open else None
    return rival and _as_doubt(sample.model, rival)


def _rival(sample: Sample) -> Rival | None:
    if sample.labels is not None:
        return conventions.by_labels(sample, sample.labels)
    return conventions.if_blind(sample) or conventions.by_predictions(sample)


def _as_doubt(model: Model, rival: Rival, symptom: str = "") -> Doubt:
    """With no other symptom the model may be fed rightly after all, and the user can say so."""
    options = spell_all(rival.options)
    fed = {name: getattr(model.preprocessing, name) for name in NORMALISATION}
    fed = {name: value for name, value in fed.items() if value != NORMALISATION[name]}
    own = spell_all(fed | {"input_range": tuple(map(round, model.preprocessing.input_range))})
    return Doubt(
        "wrongly fed",
        f"{f'{symptom} It' if symptom else model.name} is probably fed wrongly: with {options} it "
        f"{rival.evidence}.",
        f"Pass {options}." if symptom else f"Pass {options}, or {own} if that is what it takes.",
        dict(rival.options),
    )


def _classes_out_of_order(sample: Sample) -> Doubt | None:
    """Pairs outputs with classes on half the images, and tries that order on the other half."""
    if (labels := sample.labels) is None or sample.model.card.source:
        return None
    half = np.random.default_rng(0).permutation(len(labels)) % 2 == 0
    reordered = (
        _class_of_each_output(sample, labels, half)[sample.predictions[~half]] == labels[~half]
    )
    own = (sample.predictions == labels)[~half]
    theirs, ours = (mean_over_classes(each, labels[~half]) for each in (reordered, own))
    if theirs - max(ours, 0.5) < _LEAST_GAIN_BY_REORDERING or sign_test(reordered, own) > 0.001:
        return None
    return Doubt(
        "classes out of order",
        f"The outputs of {sample.model.name} are probably not in the order of the data's "
        f"classes: in another it gets {theirs:.0%} of {len(own):,} images right, and not "
        f"{ours:.0%}.",
        f"Name its outputs, in their order, with {spell('class_names')}.",
    )


def _class_of_each_output(
    sample: Sample, labels: NDArray[np.int64], among: NDArray[np.bool_]
) -> NDArray[np.int64]:
    """The commonest pairs of prediction and label come first, and each class is given out once."""
    pairs, counts = np.unique(
        [sample.predictions[among], labels[among]], axis=1, return_counts=True
    )
    classes = np.full(sample.scores.shape[1], -1)
    for prediction, label in pairs.T[np.argsort(-counts, kind="stable")]:
        if classes[prediction] < 0 and label not in classes:
            classes[prediction] = label
    return classes
