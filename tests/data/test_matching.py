"""Which images a model is measured on, and what is said of them."""

import numpy as np
import pytest
from PIL import Image

import tfinv
from tfinv import InputError
from tfinv.classifiers.groups import find_groups
from tfinv.classifiers.input_spec import InputSpec
from tfinv.classifiers.matching_data import match
from tfinv.data import image_files
from tfinv.data.sources import Source
from tfinv.progress import SILENT, Progress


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
    return match(groups, Source.parse(data), limit, progress, **choices).data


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
