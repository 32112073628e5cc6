"""No model is judged on what it learned from, and none learns from tfinv's own folders."""

import contextlib
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from image_trees import warnings_of
from PIL import Image

import tfinv
from tfinv import InputError
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.test_set import match
from tfinv.progress import SILENT
from tfinv.runs.card import Card

IMAGES = np.random.default_rng(0).integers(0, 256, (400, 4, 4), "uint8")
ROW_OF = {image.tobytes(): row for row, image in enumerate(IMAGES)}
TINY = {"options": {"units": (2,)}, "verbose": False}


def write(root, kind, **splits):
    """Writes rows of `IMAGES`, in two classes. A lone `train` is data with no splits."""
    if kind == "npz":
        arrays = {f"x_{split}": IMAGES[list(rows)] for split, rows in splits.items()}
        labels = {f"y_{split}": np.array(rows) % 2 for split, rows in splits.items()}
        np.savez(root / "set.npz", **arrays, **labels)
        return root / "set.npz"
    for split, rows in splits.items():
        for place, row in enumerate(rows):
            folder = root / "set" / (split if len(splits) > 1 else "") / "az"[row % 2]
            folder.mkdir(parents=True, exist_ok=True)
            if not (path := folder / f"{row}{'-again' * (row in rows[:place])}.png").exists():
                Image.fromarray(IMAGES[row]).save(path)
    return root / "set"


def rows_of(data):
    images = data.images[:]
    images = images if images.dtype == "uint8" else np.rint(255 * images).astype("uint8")
    return sorted(ROW_OF[image.tobytes()] for image in images)


def partial_hashes(train):
    """Returns the sample hashes of commit ed06a97, which do not say what was held out."""
    if train.files is None:
        return (train.sample(24).fingerprint(),)
    return tuple(each for each in train.sample_hashes if ":" not in each)


def untrained(batch):
    return batch[:, 0, :2, 0]


def trained_on(data, partial=False):
    """Returns a model with the card that a run on the data gives it, and the rows that it saw."""
    source = Dataset.parse(data)
    train = source.read("train")
    card = Card(
        source=source, sample_hashes=partial_hashes(train) if partial else train.sample_hashes
    )
    return replace(tfinv.load(untrained), card=card), set(rows_of(train))


def measured(model, data, limit=None, **choices):
    spec = InputSpec() if isinstance(model, os.PathLike) else InputSpec.of(image_size=(4, 4))
    return match(find_groups(model, spec), Dataset.parse(data), limit, SILENT, **choices).data


@pytest.mark.parametrize("kind", ["npz", "folder"])
def test_copies_leave_the_later_split_before_it_is_sampled(tmp_path, kind):
    data = write(tmp_path, kind, train=[0, 1, 2, 3], val=[3, 4, 5], test=[0, 4, 6, 6, 7])
    with warnings_of("Left out 2 of the 5 test images"):
        test = measured(untrained, data, 3, margin=lambda canvas: 1)
    assert (rows_of(test), test.class_counts) == ([6, 6, 7], (2, 1))
    with warnings_of("Left out 1 of the 3 validation images"):
        assert rows_of(measured(untrained, data, split="validation")) == [4, 5]
    assert len(measured(untrained, data, keep_copies=True)) == 5
    assert rows_of(Dataset.parse(data).read("train")) == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", ["npz", "folder", "memory"])
def test_copies_leave_the_held_out_tenth_but_not_data_that_is_measured_whole(tmp_path, kind):
    rows = [*range(100), *range(40)]
    data = (
        (IMAGES[rows], np.array(rows) % 2)
        if kind == "memory"
        else write(tmp_path, kind, train=rows)
    )
    source = Dataset.parse(data)
    train = rows_of(source.read("train"))
    with warnings_of("of the 14 test images"):
        test = rows_of(source.read("test"))
    everything = rows_of(source.read("test", Selection(keep_copies=True)))
    assert (len(train), test) == (126, [row for row in everything if row not in train])
    assert len(measured(untrained, data)) == 140


@pytest.mark.parametrize("kind", ["npz", "folder"])
def test_a_test_set_of_copies_gives_no_verdict(tmp_path, kind):
    data = write(tmp_path, kind, train=[0, 1, 2], test=[0, 1])
    with pytest.warns(tfinv.TfinvWarning, match=r"Each of the 2 test image.* also in the training"):
        results = tfinv.evaluate(untrained, data=data, image_size=(4, 4), translate=0)
    assert [doubt["cause"] for doubt in results.about["doubts"].values()] == ["copies"]
    assert results.misses("accuracy>=0")


@pytest.mark.parametrize("kind", ["npz", "folder"])
@pytest.mark.parametrize("rows", [range(201), range(400), range(30, 200), range(199, 99, -1)])
def test_data_that_changed_is_tested_only_on_what_was_held_out(tmp_path, kind, rows):
    model, seen = trained_on(write(tmp_path, kind, train=range(200)))
    shutil.rmtree(tmp_path / "set", ignore_errors=True)
    data = write(tmp_path, kind, train=rows)
    with warnings_of("has changed since the model was trained"):
        test = rows_of(measured(model, data))
    assert test == sorted((set(range(200)) - seen) & set(rows))
    assert rows_of(measured(model, data, split="train")) == sorted(set(rows) - set(test))


def test_an_array_of_nothing_but_training_images_is_refused(tmp_path):
    model, seen = trained_on(write(tmp_path, "npz", train=range(50)))
    with pytest.raises(InputError, match="no image left that is known to have been held out"):
        measured(model, write(tmp_path, "npz", train=sorted(seen)))
    with warnings_of("was trained on some of the test images"):
        measured(model, write(tmp_path, "npz", train=[50, 51], test=range(50)))


@pytest.mark.parametrize("rows", [range(199), range(201), range(300), range(1, 200)])
def test_partial_hashes_never_pass_a_changed_array_in_silence(tmp_path, rows):
    data = write(tmp_path, "npz", train=range(200))
    model, seen = trained_on(data, partial=True)
    moved = data.rename(tmp_path / "moved.npz")
    assert rows_of(measured(model, moved)) == sorted(set(range(200)) - seen)
    with pytest.raises(InputError, match="does not tell which of the images it has seen"):
        measured(model, write(tmp_path, "npz", train=rows))
    with warnings_of("does not tell which images of moved.npz it has seen"):
        measured(model, data.replace(moved))


def test_models_of_two_versions_of_the_data_are_tested_on_what_neither_saw(tmp_path):
    before, seen_before = trained_on(write(tmp_path, "folder", train=range(100)))
    data = write(tmp_path, "folder", train=range(200))
    after, seen_after = trained_on(data, partial=True)
    with warnings_of("has changed since"):
        test = set(rows_of(measured({"before": before, "after": after}, data)))
    assert test == set(range(100)) - seen_before - seen_after


def test_partial_hashes_take_validation_arrays_as_the_test_split(tmp_path):
    model, _ = trained_on(write(tmp_path, "npz", train=range(50)), partial=True)
    data = write(tmp_path, "npz", train=range(50), val=range(50, 60))
    assert rows_of(measured(model, data)) == list(range(50, 60))


def test_partial_hashes_never_pass_a_changed_folder_in_silence(tmp_path):
    data = write(tmp_path, "folder", train=range(60))
    model, seen = trained_on(data, partial=True)
    assert rows_of(measured(model, data)) == sorted(set(range(60)) - seen)
    write(tmp_path, "folder", train=range(120))
    with warnings_of("some of the test images may be training images"):
        assert len(measured(model, data)) == 12


@pytest.mark.parametrize("kind", ["npz", "folder"])
def test_a_run_with_a_limit_and_few_hashes_is_checked_by_its_record(tmp_path, kind):
    data, run = write(tmp_path, kind, train=range(60)), tmp_path / "run"
    hashes = tfinv.train("mlp", data, out=run, epochs=1, limit=30, **TINY).card.sample_hashes
    held_out = rows_of(measured(run, data))
    few = tuple(each for each in hashes if ":" not in each) or None
    record = json.loads((run / "run.json").read_text())
    record["data"]["marks"] = few
    (run / "run.json").write_text(json.dumps(record))
    (lazy,) = find_groups(run, InputSpec())["run"]
    groups = {"run": [replace(lazy, card=replace(lazy.card, sample_hashes=few))]}
    assert rows_of(match(groups, Dataset.parse(data), None, SILENT).data) == held_out
    write(tmp_path, kind, train=range(70))
    with (
        pytest.warns(tfinv.TfinvWarning, match="does not tell")
        if few
        else pytest.raises(InputError, match="does not tell")
    ):
        match(groups, Dataset.parse(data), None, SILENT)


@pytest.mark.filterwarnings("ignore:The accuracy of")
def test_tfinvs_own_folders_are_no_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, "folder", train=range(20)))
    shutil.move("z", "runs")
    run = tfinv.train("mlp", ".", out="b/deep/first", epochs=1, **TINY)
    assert run.class_names == ("a", "runs")
    Image.new("L", (4, 4)).save("b/deep/first/plot.png")
    for out in ("c/report", "a"):
        tfinv.evaluate(run, translate=1, skip="all", verbose=False).save(out)
    export = tmp_path / "set" / "d" / "1"
    (export / "assets.extra").mkdir(parents=True)
    (export / "assets.extra" / "model_card.json").write_bytes(run.card.to_bytes())
    (export / "saved_model.pb").touch()
    assert tfinv.train(out=run.path, resume=True, epochs=2, verbose=False).class_names == (
        "a",
        "runs",
    )
    assert tfinv.train("mlp", ".", out="runs/next", epochs=1, **TINY).class_names == ("a", "runs")
    everything = measured(untrained, ".")
    assert (len(everything), everything.class_names) == (20, ("a", "runs"))


def test_a_stored_baseline_on_arrays_with_a_validation_split_still_compares(tmp_path, random):
    def model(images):
        return images[:, 0, :3, 0]

    images = random.integers(0, 256, (120, 8, 8, 1), dtype=np.uint8)
    labels = model(images).argmax(axis=1)
    arrays = {"x_train": images[:80], "y_train": labels[:80]}
    np.savez(path := tmp_path / "data.npz", **arrays)
    options = {"input_range": (0, 1), "scores": "logits", "verbose": False}
    baseline = tfinv.audit(model, data=path, **options)
    # As commit ed06a97 stored it, for which the further arrays made no difference.
    baseline.record.audit["model"] = replace(baseline.record.audit["model"], keep_copies=True)
    np.savez(path, **arrays, x_val=images[80:], y_val=labels[80:])
    again = tfinv.audit(model, data=path, baseline=baseline, **options)
    assert {row["value"] for row in again.rows if "against" in row} == {0}


def test_such_a_baseline_is_never_compared_on_a_models_training_arrays(tmp_path):
    earlier, seen = trained_on(write(tmp_path, "npz", train=range(100)), partial=True)
    data = write(tmp_path, "npz", train=range(100), val=range(100, 130))
    held_out = measured(earlier, data, keep_copies=True)
    assert rows_of(held_out) == sorted(set(range(100)) - seen)
    assert held_out.contents.test_split is None
    assert rows_of(measured(untrained, data, keep_copies=True)) == list(range(100))
    later, _ = trained_on(data)
    with pytest.raises(InputError, match="no image left that is known to have been held out"):
        measured(later, data, keep_copies=True)
    assert rows_of(measured(later, data)) == list(range(100, 130))


@pytest.mark.parametrize(("name", "is_known"), [("test", True), ("val", True), ("eval", False)])
def test_a_run_without_hashes_is_trusted_on_a_plainly_named_test_folder(tmp_path, name, is_known):
    data = write(tmp_path, "folder", train=range(20), **{name: range(20, 26)})
    model, _ = trained_on(data)
    model = replace(model, card=replace(model.card, sample_hashes=None))
    with contextlib.nullcontext() if is_known else warnings_of("does not tell which images"):
        assert rows_of(measured(model, data)) == list(range(20, 26))
