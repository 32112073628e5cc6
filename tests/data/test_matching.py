"""Which images a model is measured on, and what is said of them."""

import contextlib
import shutil
from dataclasses import replace

import keras
import numpy as np
import pytest
from image_trees import warnings_of
from PIL import Image

import tfinv
from tfinv import InputError
from tfinv.data.dataset import Dataset
from tfinv.data.images import image_files
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.comparison import make_groups
from tfinv.matching.test_set import match
from tfinv.progress import SILENT, Progress
from tfinv.runs.card import Card


def write_classes(root, seed=0, **counts):
    random = np.random.default_rng(seed)
    for name, count in counts.items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            pixels = random.integers(0, 256, (4, 4), "uint8")
            Image.fromarray(pixels).save(root / name / f"{number}.png")


def matched(data, limit=None, progress=SILENT, class_names=None, **choices):
    spec = InputSpec.of(image_size=(4, 4), class_names=class_names)
    groups = find_groups(lambda batch: batch[:, 0, :3, 0], spec)
    return match(groups, Dataset.parse(data), limit, progress, **choices).data


def test_a_sample_by_class_is_even_fixed_and_all_that_is_decoded(tmp_path, monkeypatch):
    write_classes(tmp_path, a=40, b=9, c=2)
    opened, open_image = set(), image_files.open_image
    monkeypatch.setattr(image_files, "open_image", lambda f: opened.add(f) or open_image(f))
    data = matched(tmp_path, 12, by_class=True)
    assert np.bincount(data.labels).tolist() == [5, 5, 2]
    assert opened == {tmp_path / name for name in data.files}
    unlabelled = matched(tmp_path, 12, by_class=True, ignore_labels=True)
    assert list(unlabelled.files) == list(data.files)
    arrays = np.zeros((51, 4, 4), "uint8"), np.repeat([0, 1, 2], [40, 9, 2])
    assert np.bincount(matched(arrays, 12, by_class=True).labels).tolist() == [5, 5, 2]


def test_labels_that_are_ignored_need_not_be_the_models(tmp_path):
    write_classes(tmp_path, monday=2, tuesday=2)
    names = ("cat", "dog", "eel")
    with pytest.raises(InputError, match="monday"):
        matched(tmp_path, class_names=names)
    data = matched(tmp_path, class_names=names, ignore_labels=True)
    assert (len(data), data.labels, data.class_names) == (4, None, names)


def test_what_was_found_is_said_once(tmp_path, capsys):
    write_classes(tmp_path / "pets" / "train", cat=3, dog=2, eel=1)
    write_classes(tmp_path / "pets" / "test", 1, cat=1, dog=2)
    matched(tmp_path / "pets", 2, Progress(), margin=lambda canvas: 1)
    found = "pets has 3 classes (cat, dog, eel) and 9 images: 3 in test, 6 in train.\n"
    assert capsys.readouterr().err == found + "Measuring 2 images of test.\n"
    tfinv.train("mlp", tmp_path / "pets", out=tmp_path / "run", options={"units": (2,)}, epochs=1)
    assert capsys.readouterr().err.startswith(found + "Testing on 3 images of test.\n")
    matched((np.zeros((5, 4, 4)), None), progress=Progress())
    assert "no splits.\nMeasuring all 5 images, without labels." in capsys.readouterr().err


def trained_on(data):
    """Returns a model with the card that a run on this data gives it."""
    source = Dataset.parse(data)
    card = Card(source=source, sample_hashes=source.read("train").sample_hashes)
    return replace(tfinv.load(lambda batch: batch[:, 0, :2, 0]), card=card)


def measured(model, data):
    return match(
        find_groups(model, InputSpec.of(image_size=(4, 4))), Dataset.parse(data), None, SILENT
    ).data


@pytest.mark.parametrize("has_hashes", [True, False])
def test_a_folder_is_known_by_its_content_and_not_by_its_name(tmp_path, has_hashes):
    write_classes(tmp_path / "photos", a=20, b=20)
    write_classes(tmp_path / "other" / "photos", 1, a=20, b=20)
    model = trained_on(tmp_path / "photos")
    if not has_hashes:
        model = replace(model, card=replace(model.card, sample_hashes=None))
    copy = shutil.copytree(tmp_path / "photos", tmp_path / "renamed")
    unsure = ["does not tell which images of photos", "does not tell which images of renamed"]
    with contextlib.nullcontext() if has_hashes else warnings_of(*unsure):
        held_out = list(measured(model, tmp_path / "photos").files)
        assert list(measured(model, copy).files) == held_out
    assert len(held_out) == 4
    assert len(measured(model, tmp_path / "other" / "photos")) == 40


def test_training_images_under_other_names_are_pointed_out(tmp_path):
    write_classes(tmp_path, a=20, b=20)
    model = trained_on(tmp_path)
    for path in list(tmp_path.glob("*/*.png")):
        path.rename(path.with_stem(f"copy-{path.stem}"))
    with pytest.warns(tfinv.TfinvWarning, match="trained on some of the test images, such as a/"):
        assert len(measured(model, tmp_path)) == 40


def test_arrays_on_disk_are_known_by_their_content(tmp_path, random):
    images, labels = random.integers(0, 256, (2, 30, 4, 4), "uint8"), np.arange(30) % 2
    np.savez(tmp_path / "set.npz", images=images[0], labels=labels)
    model = trained_on(tmp_path / "set.npz")
    np.savez_compressed(tmp_path / "renamed.npz", x=images[0], y=labels)
    np.savez(tmp_path / "set.npz", images=images[1], labels=labels)
    assert len(measured(model, tmp_path / "renamed.npz")) == 3
    assert len(measured(model, tmp_path / "set.npz")) == 30


@pytest.mark.parametrize("resizes", [True, False])
def test_a_model_of_any_size_gets_the_size_that_it_records_or_the_datas(tmp_path, resizes):
    Image.new("RGB", (224, 160)).save(tmp_path / "photo.png")
    front = [keras.layers.Resizing(96, 96, crop_to_aspect_ratio=True)] * resizes
    model = keras.Sequential([keras.Input((None, None, 3)), *front, keras.layers.GlobalMaxPool2D()])
    with contextlib.nullcontext() if resizes else pytest.warns(match="gets 160x224"):
        comparison = match(find_groups(model, InputSpec()), Dataset.parse(tmp_path), None, SILENT)
    assert comparison.canvas == ((96, 96) if resizes else (160, 224))


def test_seeds_may_differ_in_the_pixel_range_that_they_record():
    model = tfinv.load(lambda batch: batch[:, 0, :2, 0])
    plain = Preprocessing((4, 4), 1)
    seeds = list(map(model.with_preprocessing, (plain, replace(plain, pixel_range=(0, 65535)))))
    assert len(make_groups(seeds, {"mlp": 2})[0].seeds) == 2
    with pytest.raises(InputError, match="not seeds of one configuration"):
        make_groups([seeds[0], model.with_preprocessing(replace(plain, pad=1))], {"mlp": 2})
