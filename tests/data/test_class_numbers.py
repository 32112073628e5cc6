"""Classes that are called by numbers, and how many images each class has."""

import numpy as np
import pytest
from PIL import Image

import tfinv
from tfinv import InputError
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.test_set import match
from tfinv.progress import SILENT

WORDS = [f"kind {letter}" for letter in "abcdefghijkl"]
AS_TEXT = sorted(map(str, range(12)))


def write(root, kind, positions):
    """Each class has one image more than the last. An image's grey is its right output."""
    labels = [name for count, name in enumerate(positions, 1) for _ in range(count)]
    images = np.array([np.full((4, 4), positions[name], "uint8") for name in labels])
    if kind == "memory":
        return images, labels
    if kind == "npz":
        np.savez(root / "set.npz", images=images, labels=labels)
        return root / "set.npz"
    for index, name in enumerate(labels):
        (root / name).mkdir(exist_ok=True)
        Image.fromarray(images[index]).save(root / name / f"{index}.png")
    lines = (f"{name}/{index}.png,{name}\n" for index, name in enumerate(labels))
    (root / "set.csv").write_text("path,label\n" + "".join(lines))
    return root if kind == "folder" else root / "set.csv"


def reader_of_greys(outputs):
    return lambda batch: -abs(255 * batch.mean((1, 2, 3))[:, None] - np.arange(outputs))


def check(data, positions, outputs, names=None, limit=None):
    spec = InputSpec.of(image_size=(4, 4), class_names=names)
    groups = find_groups(reader_of_greys(outputs), spec)
    comparison = match(groups, Dataset.parse(data), limit, SILENT)
    found, answers = comparison.data, comparison.models[0].score_all(comparison.images[0])
    assert found.labels.tolist() == answers.argmax(axis=1).tolist()
    counts = dict.fromkeys(range(len(found.class_names)), 0)
    counts |= {position: count for count, position in enumerate(positions.values(), 1)}
    assert found.class_counts == tuple(counts.values())
    return found


@pytest.mark.parametrize("kind", ["folder", "csv", "npz", "memory"])
@pytest.mark.parametrize("names", [None, WORDS, list(map(str, range(12)))])
@pytest.mark.parametrize("form", ["{}", "{:03}"])
def test_numbers_with_a_gap_are_output_positions(tmp_path, kind, names, form):
    positions = {form.format(number): number for number in (0, 2, 11)}
    data = write(tmp_path, kind, positions)
    assert check(data, positions, 12, names).class_names[11].lstrip("0") in ("11", "kind l")
    assert len(check(data, positions, 12, names, limit=2)) == 2


@pytest.mark.parametrize(
    ("positions", "outputs", "names"),
    [
        ({"1": 0, "2": 1, "3": 2}, 3, None),
        ({"1": 0, "2": 1, "3": 2}, 3, WORDS[:3]),
        ({"1": 1, "2": 2, "3": 3}, 4, None),
        ({name: index for index, name in enumerate(AS_TEXT)}, 12, None),
        ({name: index for index, name in enumerate(AS_TEXT)}, 12, AS_TEXT),
        ({name: int(name) for name in AS_TEXT}, 12, WORDS),
        ({"0": 0, "9": 2}, 3, ["0", "7", "9"]),  # as a run on folders with a gap records them
        ({"00": 0, "09": 2}, 3, ["0", "7", "9"]),
    ],
)
def test_numbers_that_fill_the_outputs_or_name_them(tmp_path, positions, outputs, names):
    check(write(tmp_path, "folder", positions), positions, outputs, names)


@pytest.mark.parametrize("names", [None, WORDS[:4]])
def test_numbers_beyond_the_outputs_are_refused(tmp_path, names):
    data = write(tmp_path, "folder", {"1": 0, "2": 1, "4": 3})
    with pytest.raises(InputError, match="up to 4, but the model's outputs are 0 to 3"):
        tfinv.evaluate(reader_of_greys(4), data=data, image_size=(4, 4), class_names=names)


def test_class_counts_are_those_of_the_whole_split(tmp_path, random):
    images, labels = random.integers(0, 256, (60, 4, 4), "uint8"), np.repeat([0, 2], [45, 15])
    np.savez(tmp_path / "set.npz", images=images, labels=labels)
    for source in map(Dataset.parse, (tmp_path / "set.npz", (images, labels))):
        train = source.read("train")
        assert source.read("train", Selection(limit=4)).class_counts == tuple(
            np.bincount(train.labels)
        )
        picked = source.read(
            "test", Selection(whole=True, limit=4, classes=["2", "0"], by_class=True)
        )
        assert picked.class_counts == (15, 45)
    assert Dataset.parse("digits").read("test", Selection(limit=3)).class_counts == (200,) * 10


def test_equal_pixels_have_equal_digests(random):
    images = random.integers(0, 256, (3, 4, 4), "uint8")[[0, 1, 0, 2]]
    as_bytes, as_floats = (
        Dataset.parse((pixels, None)).read("test", Selection(whole=True)).pixel_ids().tolist()
        for pixels in (images, images / 255)
    )
    assert as_bytes == as_floats
    assert [as_bytes.index(digest) for digest in as_bytes] == [0, 1, 0, 3]


@pytest.mark.parametrize("keys", ["x_{} y_{}", "{}_images {}_labels"])
@pytest.mark.parametrize("word", ["val", "valid"])
def test_validation_arrays_are_the_validation_set_or_else_the_test_set(tmp_path, keys, word):
    def saved(**counts):
        arrays = {}
        for split, count in counts.items():
            images, labels = keys.format(split, split).split()
            arrays |= {images: np.full((count, 2, 2), count, "uint8"), labels: np.arange(count) % 2}
        np.savez(tmp_path / "set.npz", **arrays)
        return Dataset.parse(tmp_path / "set.npz")

    source = saved(train=20, test=3, **{word: 5})
    assert source.has_validation_split()
    assert [len(source.read(split)) for split in ("train", "validation", "test")] == [20, 5, 3]
    source = saved(train=20, **{word: 5})
    assert not source.has_validation_split()
    assert [len(source.read(split)) for split in ("train", "test")] == [20, 5]
    with pytest.raises(InputError, match="no validation split"):
        source.read("validation")
