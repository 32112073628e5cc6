"""What a migration adds to an earlier record, and what keeps later releases from needing one."""

import json

import pytest
from released.comparing import stored
from released.probes import V1, V2

from tfinv import InputError
from tfinv.migrations import current_format
from tfinv.runs.card import Card
from tfinv.runs.recipe import Recipe
from tfinv.runs.run import Run
from tfinv.runs.settings import Settings

RUNS = [V1 / "runs/cnn", V2 / "runs/photos", V2 / "runs/unfinished"]


def rewritten(folder, record):
    (folder / "run.json").write_text(json.dumps(record))
    return folder


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: folder.name)
def test_a_run_is_written_whole_in_the_current_format(folder, tmp_path):
    run = Run.read(folder)
    run.write(tmp_path)
    record = stored(tmp_path / "run.json")
    assert record["format"] == current_format("run")
    assert record["recipe"].keys() == Recipe.model_fields.keys() - {"protocol"}
    assert record["data"]["marks"] == stored(folder / "run.json")["data"].get("marks")
    assert vars(Run.read(tmp_path)) == vars(run) | {"path": tmp_path}
    assert Card.parse(run.card.to_bytes(keep_paths=True), tmp_path) == run.card


def test_image_files_with_no_sample_hashes_keep_the_range_of_their_type(tmp_path):
    record, card = stored(V2 / "runs/photos/run.json"), stored(V2 / "photos.tflite.card.json")

    def pixel_ranges():
        read = Run.read(rewritten(tmp_path, record)), Card.parse(json.dumps(card), tmp_path)
        return {each.preprocessing.pixel_range for each in read}

    assert pixel_ranges() == {None}
    del record["data"]["marks"], card["marks"]
    assert pixel_ranges() == {(0, 65535)}


def test_a_new_option_changes_a_digest_only_where_it_is_used():
    class LaterRecipe(Recipe):
        momentum: float = 0.9

    class LaterSettings(Settings):
        recipe: LaterRecipe

    settings = Run.read(V2 / "runs/photos").settings

    def later(**changes):
        recipe = LaterRecipe.of(vars(settings.recipe), **changes)
        return LaterSettings.of(vars(settings), recipe=recipe).configuration("data")

    assert later() == settings.configuration("data") != later(momentum=0.5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": current_format("run") + 1}, "Upgrade tfinv"),
        ({"format": 0}, "no format number"),
        ({"data": None}, "is damaged"),
        ({"recipe": {"epochs": "many"}}, "is damaged"),
        ({"options": {"colour": "red"}}, "is damaged"),
    ],
)
def test_a_record_that_cannot_be_migrated_is_named(changes, message, tmp_path):
    with pytest.raises(InputError, match=rf"run\.json .*{message}"):
        Run.read(rewritten(tmp_path, stored(V1 / "runs/cnn/run.json") | changes))
