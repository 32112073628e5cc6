"""From the arguments of `tfinv.train` to the settings of a new or a resumed run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from tfinv.data.dataset import Dataset
from tfinv.data.table_options import TableOptions
from tfinv.errors import InputError
from tfinv.loading.adapters.hub import HubAdapter
from tfinv.loading.adapters.table import any_keras_model
from tfinv.loading.finding import find
from tfinv.loading.hub.client import is_hub_name
from tfinv.loading.input_spec import InputSpec
from tfinv.models.presets import PRESETS, find_preset, resolve_options
from tfinv.runs.recipe import Recipe, make_recipe
from tfinv.runs.settings import DataChoices, Settings
from tfinv.spelling import spell
from tfinv.transforms.ranges import with_protocol

Arguments: TypeAlias = Mapping[str, Any]
"""The arguments of `tfinv.train` that are not None."""

_FEEDING_OPTIONS = tuple(
    name
    for name in InputSpec.model_fields
    if name not in DataChoices.model_fields and name != "class_names"  # those are the data's
)
"""The options of `tfinv.load` that say how to feed a model that is fine-tuned."""

# A run may be made longer, and its data may have moved.
_FREE_ON_RESUME = ("epochs", "max_epochs", "source", "image_root", "imports")


def new_settings(given: Arguments) -> Settings:
    for key, example in (
        ("preset", "a preset, such as cnn"),
        ("data", f"{spell('data')}, such as mnist"),
    ):
        if key not in given:
            raise InputError(f"A new run needs {example}. Only {spell('resume')} can do without.")
    name = _preset_name(given["preset"])
    preset = PRESETS.get(name)
    options = _options(name, given.get("options", {}))
    source = Dataset.parse(given["data"], given.get("skip_bad_files", False), given.get("group_by"))
    source = source.with_table(TableOptions.of(given))
    defaults: dict[str, Any] = {"pad": preset.pad if preset and not source.has_files else 0}
    stored = None if preset else find(name)
    if stored and (known := stored.card.preprocessing):
        defaults = {"image_size": known.image_size, "resize": known.resize, "pad": known.pad}
    defaults["recipe"] = "transfer" if stored and stored.adapter is HubAdapter else "gti"
    # Asking tensorflow-datasets would start TensorFlow before the devices are chosen.
    if not source.needs_tensorflow and source.has_validation_split():
        defaults["validation"] = "own"
    elif not source.needs_tensorflow and given.get("validation") == "own":
        raise InputError(
            f"{spell('validation', 'own')} needs data with both a val and a test split."
        )
    values = {**defaults, **given}
    recipe = make_recipe(values["recipe"], preset, values)
    return _settings(values, name, options, source, recipe)


def resumed_settings(stored: Settings, given: Arguments, folder: Path) -> Settings:
    """Returns the stored settings, after checking that the given arguments agree with them."""
    is_same = "preset" not in given or _names_its_model(given["preset"], stored)
    preset = stored.preset if is_same else _preset_name(given["preset"])
    if preset != stored.preset:
        raise _disagreement(folder, stored.preset, preset)
    options = _options(preset, {**stored.options, **given.get("options", {})})
    skips = given.get("skip_bad_files") or stored.source.skip_bad_files
    source = Dataset.parse(given["data"], skips) if "data" in given else stored.source
    source = source.grouped_by(given.get("group_by", stored.source.group_by))
    source = source.with_table(TableOptions.of(given).over(stored.source.table))
    before = _as_arguments(stored)
    values = {**before, **with_protocol(given)}
    recipe = Recipe.of(values | {"name": values["recipe"]}).as_recorded()
    asked = _settings(values, preset, options, source, recipe)
    for name, value in _as_arguments(asked).items():
        was = before.get(name)
        if name == "options":
            changed = [key for key in value if value[key] != stored.options[key]]
            was, value = ({key: side[key] for key in changed} for side in (stored.options, value))
        if name == "transforms" and value != was and [*map(str, value)] == [*map(str, was or ())]:
            raise InputError(
                f"The source of {spell(name, value)} has changed since {folder} was started. "
                f"Restore it to resume, or choose another {spell('out')}."
            )
        if value != was and name not in _FREE_ON_RESUME:
            raise _disagreement(folder, spell(name, was), spell(name, value))
    return asked


def _names_its_model(preset: object, stored: Settings) -> bool:
    """A hub's name without a revision means the commit that the run started from."""
    path = Path(str(preset))
    return is_hub_name(path) and path == Path(stored.preset.partition("@")[0])


def _disagreement(folder: Path, was: str, asked: str) -> InputError:
    return InputError(
        f"{folder} was started with {was}, not {asked}. Leave that out to resume, or choose "
        f"another {spell('out')}."
    )


def _as_arguments(settings: Settings) -> dict[str, Any]:
    values = {**vars(settings), **vars(settings.recipe), **settings.model_options}
    del values["model_options"]
    reading = {"group_by": settings.source.group_by, **settings.source.table.model_dump()}
    return values | {"recipe": values.pop("name"), **reading}


def _settings(
    given: Arguments, preset: str, options: Arguments, source: Dataset, recipe: Recipe
) -> Settings:
    feeding = {key: given[key] for key in _FEEDING_OPTIONS if key in given}
    described = [key for key in feeding if key != "imports"]
    if described and (preset in PRESETS or find(preset).card.preprocessing):
        raise InputError(
            f"{spell(described[0])} is for a model that does not record its input. Leave it out."
        )
    model_options = InputSpec.of(feeding).model_dump(include=set(feeding))
    parts = {"preset": preset, "options": options, "source": source, "recipe": recipe}
    return Settings.of({**given, **parts, "model_options": model_options})


def _preset_name(preset: object) -> str:
    """Returns a preset's name, or where a model is found from any working folder."""
    name = os.fspath(preset) if isinstance(preset, os.PathLike) else str(preset)
    path = Path(name).expanduser()
    if name in PRESETS or not (path.suffix or len(path.parts) > 1 or path.exists()):
        find_preset(name)  # names the nearest one, if there is no such preset
        return name
    stored = find(path)
    stored.adapter.require_keras(stored.name, stored.path, "train")
    if is_hub_name(path):
        return stored.card.revision or name
    if not stored.adapter.gives_keras_model:
        raise InputError(
            f"{name} is {stored.adapter.words}, which cannot be trained. Give {any_keras_model()}."
        )
    return str((stored.path or path).resolve())


def _options(preset: str, changes: Arguments) -> Arguments:
    if preset in PRESETS:
        return resolve_options(preset, changes)
    if changes:
        raise InputError(
            f"{spell('options')} changes a preset, and this model is already built. Leave it out."
        )
    return {}
