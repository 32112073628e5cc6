"""The quick budget: rules that cut a configuration, and the words for what they cut."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tfinv.models.options import format_value
from tfinv.models.presets import find_preset
from tfinv.runs.settings import Settings
from tfinv.studies.schema import Rule
from tfinv.studies.sweeps import Variant

_ONLY_LOWERED = ("limit", "epochs")


def cut(variant: Variant, data: str, rules: Sequence[Rule]) -> tuple[Variant, Rule]:
    """Applies the rules that match, later ones over earlier. What is swept is never changed.

    Returns the variant, and those rules as one.
    """
    merged = Rule()
    for rule in rules:
        if data in (rule.data or [data]) and variant.preset in (rule.presets or [variant.preset]):
            tables = {"set": merged.set | rule.set, "train": merged.train | rule.train}
            merged = merged.model_copy(update=rule.model_dump(exclude_unset=True) | tables)
    train, preset = dict(merged.train), merged.use or variant.preset
    for key in train.keys() & variant.train.keys() & set(_ONLY_LOWERED):
        train[key] = min(train[key], variant.train[key])
    options = {key: merged.set[key] for key in find_preset(preset).options if key in merged.set}
    options, train = (
        {**own, **{key: value for key, value in cuts.items() if key not in variant.swept}}
        for own, cuts in ((variant.options, options), (variant.train, train))
    )
    return replace(variant, preset=preset, options=options, train=train), merged


def describe_cuts(full: Sequence[Settings], quick: Sequence[Settings]) -> list[str]:
    def values(runs: Sequence[Settings]) -> dict[str, Any]:
        run = runs[0]
        sizes = {"seeds": len(runs), "training images": run.limit or "all"}
        return {
            **sizes,
            "image_size": run.image_size,
            "pad": run.pad,
            **vars(run.recipe),
            **run.options,
        }

    before, after = values(full), values(quick)
    return [
        f"{key} {format_value(value)} (not {format_value(before.get(key))})"
        for key, value in after.items()
        if value != before.get(key)
    ]
