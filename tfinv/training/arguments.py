"""From the arguments of `tfinv.train` to the settings of a new or a resumed run."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from tfinv.classifiers.input_spec import FeedingOptions, InputSpec
from tfinv.classifiers.keras_file import read_card
from tfinv.data.sources import Source
from tfinv.errors import InputError
from tfinv.models.presets import find_preset, resolve_options
from tfinv.runs.recipe import Recipe, make_recipe
from tfinv.runs.settings import Settings, is_model_file

Arguments: TypeAlias = Mapping[str, Any]
"""The arguments of `tfinv.train` that are not None."""

# The schedule up to any epoch does not depend on the epochs, and the data may have moved.
_FREE_ON_RESUME = ("epochs", "max_epochs", "source", "imports")


def new_settings(given: Arguments) -> Settings:
    for key, example in (("preset", "a preset, such as cnn"), ("data", "`data`, such as mnist")):
        if key not in given:
            raise InputError(f"A new run needs {example}. Only `resume` can do without.")
    name = _preset_name(given["preset"])
    preset = None if is_model_file(name) else find_preset(name)
    options = _options(name, given.get("options", {}))
    source = Source.parse(given["data"], given.get("skip_bad_files", False))
    defaults: dict[str, object] = {"pad": preset.pad if preset and not source.has_files else 0}
    if preset is None and (known := read_card(Path(name)).preprocessing):
        defaults = {"image_size": known.image_size, "resize": known.resize, "pad": known.pad}
    if source.has_validation_split():
        defaults["validation"] = "own"
    elif given.get("validation") == "own":
        raise InputError('`validation="own"` needs data with both a val and a test split.')
    values = {**defaults, **given}
    recipe = make_recipe(given.get("recipe", "gti"), preset, values)
    return _settings(values, name, options, source, recipe)


def resumed_settings(stored: Settings, given: Arguments, folder: Path) -> Settings:
    """Returns the stored settings, after checking that the given arguments agree with them."""
    preset = _preset_name(given.get("preset", stored.preset))
    if preset != stored.preset:
        raise _disagreement(folder, stored.preset, preset)
    options = _options(preset, {**stored.options, **given.get("options", {})})
    skips = given.get("skip_bad_files") or stored.source.skip_bad_files
    source = Source.parse(given["data"], skips) if "data" in given else stored.source
    if source.has_files:
        source = replace(source, first_rules=stored.source.first_rules)
    before = _as_arguments(stored)
    values = {**before, **given}
    asked = _settings(
        values, preset, options, source, Recipe.of(values | {"name": values["recipe"]})
    )
    for name, value in _as_arguments(asked).items():
        was = before.get(name)
        if name == "options":
            changed = [key for key in value if value[key] != stored.options[key]]
            was, value = ({key: side[key] for key in changed} for side in (stored.options, value))
        if value != was and name not in _FREE_ON_RESUME:
            raise _disagreement(folder, f"`{name}={was!r}`", f"`{name}={value!r}`")
    return asked


def _disagreement(folder: Path, was: str, asked: str) -> InputError:
    return InputError(
        f"{folder} was started with {was}, not {asked}. Leave that out to resume, or choose "
        "another `out`."
    )


def _as_arguments(settings: Settings) -> dict[str, Any]:
    values = {**vars(settings), **vars(settings.recipe), **settings.model_options}
    del values["model_options"]
    return values | {"recipe": values.pop("name")}


def _settings(
    given: Arguments, preset: str, options: Arguments, source: Source, recipe: Recipe
) -> Settings:
    feeding = {key: given[key] for key in FeedingOptions.__annotations__ if key in given}
    described = [key for key in feeding if key != "imports"]
    if described and (not is_model_file(preset) or read_card(Path(preset)).preprocessing):
        raise InputError(f"`{described[0]}` is for a model that tfinv did not build. Leave it out.")
    model_options = InputSpec.of(feeding).model_dump(include=set(feeding))
    parts = {"preset": preset, "options": options, "source": source, "recipe": recipe}
    return Settings.of({**given, **parts, "model_options": model_options})


def _preset_name(preset: object) -> str:
    name = str(preset)
    return str(Path(name).resolve()) if is_model_file(name) else name


def _options(preset: str, changes: Arguments) -> Arguments:
    if not is_model_file(preset):
        return resolve_options(preset, changes)
    if changes:
        raise InputError(
            "`options` changes a preset, and this file is already built. Leave it out."
        )
    return {}
