"""The quick budget: rules that cut a configuration, and the words for what they cut."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from tfinv.errors import whole_number
from tfinv.models.options import OPTIONS, format_value
from tfinv.models.presets import find_preset
from tfinv.studies.sweeps import TRAIN_KEYS, Variant
from tfinv.studies.tables import Table
from tfinv.training.settings import Settings

BUDGETS = ("quick", "paper")
_ONLY_LOWERED = ("limit", "epochs")


def checked_rules(tables: Sequence[Table]) -> Sequence[Table]:
    for rule in tables:
        rule.only(("data", "presets", "use", "set", "train", "seeds", "measure_limit"))
        rule.table("set").only(OPTIONS)
        rule.table("train").only(TRAIN_KEYS)
        with rule.at():
            for preset in (*rule.listed("presets"), *rule.listed("use")):
                find_preset(str(preset))
            for key in ("seeds", "measure_limit"):
                whole_number(key, rule.content.get(key, 1), 1)
    return tables


def cut(variant: Variant, data: str, rules: Sequence[Table]) -> tuple[Variant, dict[str, Any]]:
    """Applies the rules that match, later ones over earlier. What is swept is never changed.

    Returns the variant, and the rules' other keys.
    """
    options: dict[str, Any] = {}
    train: dict[str, Any] = {}
    rest: dict[str, Any] = {}
    for rule in rules:
        wanted = ((data, rule.listed("data")), (variant.preset, rule.listed("presets")))
        if all(not among or value in among for value, among in wanted):
            options |= rule.table("set").content
            train |= rule.table("train").content
            rest |= rule.content
    for key in train.keys() & variant.train.keys() & set(_ONLY_LOWERED):
        train[key] = min(train[key], variant.train[key])
    preset = rest.get("use", variant.preset)
    options = {key: options[key] for key in find_preset(preset).options if key in options}
    options, train = (
        {**own, **{key: value for key, value in cuts.items() if key not in variant.swept}}
        for own, cuts in ((variant.options, options), (variant.train, train))
    )
    return replace(variant, preset=preset, options=options, train=train), rest


def describe_cuts(full: Sequence[Settings], quick: Sequence[Settings]) -> list[str]:
    def values(runs: Sequence[Settings]) -> dict[str, Any]:
        run = runs[0]
        sizes = {"seeds": len(runs), "training images": run.limit or "all"}
        return {
            **sizes,
            "image_size": run.image_size,
            "pad": run.pad,
            **asdict(run.recipe),
            **run.options,
        }

    before, after = values(full), values(quick)
    return [
        f"{key} {format_value(value)} (not {format_value(before.get(key))})"
        for key, value in after.items()
        if value != before.get(key)
    ]
