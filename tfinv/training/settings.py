"""What a user asks of a run, checked before any data is read."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tfinv.data.preprocessing import checked_image_size, checked_pad
from tfinv.data.sources import Source
from tfinv.errors import InputError, whole_number
from tfinv.models.conventions import Conventions
from tfinv.models.keras_file import read_card
from tfinv.models.options import format_value
from tfinv.models.presets import find_preset, resolve_options
from tfinv.ranges import checked_seed
from tfinv.training.recipe import Recipe, make_recipe

# The schedule up to any epoch does not depend on these, so a resumed run may change them.
_FREE_ON_RESUME = ("epochs", "max_epochs")
MODEL_OPTIONS = ("input_range", "mean", "std", "bgr", "output", "scores", "imports")


@dataclass(frozen=True)
class Settings:
    """All that decides a run's result.

    Attributes:
        preset: A preset's name, or the absolute path of a `.keras` file to fine-tune.
        image_size: None until the data shows its own.
        model_options: For a file: how to feed it and read it, as `tfinv.load` takes that.
    """

    preset: str
    options: Mapping[str, Any]
    source: Source
    recipe: Recipe
    seed: int = 0
    limit: int | None = None
    classes: tuple[str, ...] | None = None
    image_size: tuple[int, int] | None = None
    pad: int = 0
    model_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def model_file(self) -> Path | None:
        return Path(self.preset) if _is_model_file(self.preset) else None


def new_settings(given: Mapping[str, Any]) -> Settings:
    """Builds settings from the arguments of `tfinv.train` that are not None."""
    for key, example in (("preset", "a preset, such as cnn"), ("data", "--data, such as mnist")):
        if key not in given:
            raise InputError(f"A new run needs {example}. Only --resume can do without.")
    name = _preset_name(given["preset"])
    preset = None if _is_model_file(name) else find_preset(name)
    options = _options(name, given.get("options", {}))
    source = Source.parse(given["data"], given.get("skip_bad_files", False))
    defaults: dict[str, Any] = {"pad": preset.pad if preset and not source.has_files else 0}
    if preset is None and (known := read_card(Path(name)).preprocessing):
        defaults = {"image_size": known.image_size, "pad": known.pad}
    changes = _recipe_changes(given)
    if source.has_validation_split():
        changes.setdefault("validation", "own")
    elif changes.get("validation") == "own":
        raise InputError("--validation own needs data with both a val and a test split.")
    return Settings(
        preset=name,
        options=options,
        recipe=make_recipe(given.get("recipe", "gti"), preset, changes),
        source=source,
        model_options=_model_options(name, given),
        **{**defaults, **_data_choices(given)},
    )


def resumed_settings(stored: Settings, given: Mapping[str, Any], folder: Path) -> Settings:
    """Returns the stored settings, after checking that the given arguments agree with them."""
    preset = _preset_name(given.get("preset", stored.preset))
    options = {**stored.options, **given.get("options", {})}
    skips = given.get("skip_bad_files") or stored.source.skip_bad_files
    asked = replace(
        stored,
        preset=preset,
        options=_options(preset, options) if preset == stored.preset else stored.options,
        recipe=replace(
            stored.recipe, name=given.get("recipe", stored.recipe.name), **_recipe_changes(given)
        ),
        # The data may have moved. Its fingerprint tells whether it is the same.
        source=Source.parse(given["data"], skips) if "data" in given else stored.source,
        model_options=_model_options(preset, {**stored.model_options, **given}),
        **_data_choices(given),
    )
    before = _by_flag(stored)
    for flag, value in _by_flag(asked).items():
        if value != before.get(flag):
            raise InputError(
                f"{folder} was started with {flag} {format_value(before.get(flag))}, not "
                f"{format_value(value)}. Leave that out to resume, or choose another --out."
            )
    return asked


def _by_flag(settings: Settings) -> dict[str, Any]:
    values = {**asdict(settings.recipe), **vars(settings), "recipe": settings.recipe.name}
    values |= settings.model_options
    hidden = ("name", "preset", "options", "model_options", "imports", "source", *_FREE_ON_RESUME)
    flags = {"--" + key.replace("_", "-"): values[key] for key in values if key not in hidden}
    return {"the model": settings.preset, **flags, **settings.options}


def _is_model_file(name: str) -> bool:
    return name.lower().endswith(".keras")


def _preset_name(preset: Any) -> str:
    name = str(preset)
    return str(Path(name).resolve()) if _is_model_file(name) else name


def _options(preset: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    if not _is_model_file(preset):
        return resolve_options(preset, changes)
    if changes:
        raise InputError(
            "--set changes a preset, and a .keras file is already built. Leave it out."
        )
    return {}


def _model_options(preset: str, given: Mapping[str, Any]) -> dict[str, Any]:
    named = {key: given[key] for key in MODEL_OPTIONS if key in given}
    flags = ["--" + key.replace("_", "-") for key in named if key != "imports"]
    if flags and (not _is_model_file(preset) or read_card(Path(preset)).preprocessing):
        raise InputError(f"{flags[0]} is for a model that tfinv did not build. Leave it out.")
    conventions = Conventions.parse(named)
    return {key: getattr(conventions, key) for key in named}


def _recipe_changes(given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in given.items() if key in Recipe.__dataclass_fields__}


def _data_choices(given: Mapping[str, Any]) -> dict[str, Any]:
    checks: dict[str, Any] = {
        "seed": checked_seed,
        "limit": lambda limit: whole_number("--limit", limit, 1),
        "classes": _checked_classes,
        "image_size": checked_image_size,
        "pad": checked_pad,
    }
    return {key: check(given[key]) for key, check in checks.items() if key in given}


def _checked_classes(classes: Any) -> tuple[str, ...]:
    listed = classes if isinstance(classes, list | tuple | range) else str(classes).split(",")
    names = tuple(dict.fromkeys(str(name).strip() for name in listed))
    if len(names) < 2:
        raise InputError(f"--classes takes two or more names, such as 0,1,2, not {classes!r}.")
    return names
