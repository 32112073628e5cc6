"""The quick and cpu budgets: rules that cut a configuration, and the words for what they cut."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from tfinv.backend import processor
from tfinv.models.presets import find_preset
from tfinv.options import Count, checked
from tfinv.runs.settings import Settings
from tfinv.spelling import format_value
from tfinv.studies.schema import Rule, StudyFile
from tfinv.studies.study import Configuration
from tfinv.studies.sweeps import Variant

BudgetName: TypeAlias = Literal["quick", "cpu", "paper"]

_ONLY_LOWERED = ("limit", "epochs")


def rules_of(budget: str, file: StudyFile) -> list[Rule]:
    """Returns the file's own rules for a budget, or else the common ones."""
    if budget == "paper":
        return []
    common = StudyFile.read(Path(__file__).with_name(f"{budget}.toml"))
    rules: list[Rule] = getattr(file, budget) or getattr(common, budget)
    return rules


def trainable_as(run: Settings, budget: str) -> list[Settings]:
    """Returns the settings by which a run may be trained, the best for this machine first.

    The cpu budget leaves the precision to the machine, so that one study's runs can come from any.
    """
    if budget != "cpu" or "precision" in run.recipe.model_fields_set:
        return [run]
    recipe = run.recipe.model_copy(update={"precision": "mixed_bfloat16"})
    faster = run.model_copy(update={"recipe": recipe})
    has_bfloat16 = {"avx512_bf16", "amx_bf16"} & set(processor("flags").split())
    return [faster, run] if has_bfloat16 else [run, faster]


def cut(
    variant: Variant, data: str, experiment: str, rules: Sequence[Rule]
) -> tuple[Variant, Rule]:
    """Applies the rules that match, later ones over earlier. What is swept is never changed.

    Returns the variant, and those rules as one.
    """
    merged = Rule()
    for rule in rules:
        if rule.applies_to(data, experiment, variant.preset):
            tables = {"set": merged.set | rule.set, "train": merged.train | rule.train}
            merged = merged.model_copy(update=rule.model_dump(exclude_unset=True) | tables)
    train, preset = dict(merged.train), merged.use or variant.preset
    for key in train.keys() & variant.train.keys() & set(_ONLY_LOWERED):
        train[key] = min(checked(key, side[key], Count) for side in (train, variant.train))
    options = {key: merged.set[key] for key in find_preset(preset).options if key in merged.set}
    options, train = (
        {**own, **{key: value for key, value in cuts.items() if key not in variant.swept}}
        for own, cuts in ((variant.options, options), (variant.train, train))
    )
    return replace(variant, preset=preset, options=options, train=train), merged


def describe_cuts(full: Sequence[Settings], smaller: Sequence[Settings]) -> list[str]:
    def values(runs: Sequence[Settings]) -> dict[str, Any]:
        run = runs[0]
        sizes = {"seeds": len(runs), "training images": run.limit or "all"}
        return {
            "preset": run.preset,
            **sizes,
            "image_size": run.image_size,
            "pad": run.pad,
            **vars(run.recipe),
            **run.options,
        }

    before, after = values(full), values(smaller)
    return [
        f"{key} {format_value(value)} (not {format_value(before.get(key))})"
        for key, value in after.items()
        if value != before.get(key)
    ]


def has_other_architecture(configuration: Configuration) -> bool:
    """Tells whether its cuts name another preset, or change one of the preset's options."""
    changed = {words.split()[0] for words in configuration.cuts}
    return bool(changed & {"preset", *configuration.runs[0].options})
