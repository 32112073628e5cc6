"""`group_by`: where groups come from, and that no split of the data divides one."""

import re

import numpy as np
import pytest
from image_trees import warnings_of, write_images

from tfinv import InputError
from tfinv.api.options import Grouping
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection
from tfinv.data.splits import set_aside_groups

SLIDE = r"(s\d+)_"


def crops(slides, folder=""):
    return [f"{folder}{name}/s{n}_{i}.png" for n in slides for name in "ab" for i in range(2)]


def read(data, group_by, split="test", **wanted):
    dataset = Dataset.parse(data, group_by=Grouping.of(group_by=group_by).group_by)
    return dataset.read(split, Selection(**wanted))


@pytest.mark.parametrize("seed", range(40))
def test_whole_groups_are_set_aside_and_each_class_is_on_both_sides(seed):
    random = np.random.default_rng(seed)
    groups = random.integers(0, 60, 900).astype(str)
    labels = random.choice(4, 900, p=[0.85, 0.1, 0.05, 0])
    labels[np.isin(groups, ["1", "2"]) & (labels == 2)] = 3  # a class in two groups at most
    share = random.choice([0.1, 1 / 3])
    picked = set_aside_groups(groups, labels, share)
    assert not set(groups[picked]) & set(groups[~picked])
    assert set(labels[~picked]) == set(labels)
    assert set(labels[picked]) == {n for n in labels if len(set(groups[labels == n])) > 1}
    assert picked.mean() == pytest.approx(share, abs=0.08)
    assert np.array_equal(picked, set_aside_groups(groups, 3 - labels, share))


def test_the_tenth_of_a_folder_is_whole_groups(tmp_path):
    write_images(tmp_path, *crops(range(20)))
    train, test = (read(tmp_path, SLIDE, split) for split in ("train", "test"))
    assert (len(train), len(test), len(set(test.groups))) == (72, 8, 2)
    assert not set(train.groups) & set(test.groups)
    assert list(test.groups) == [re.search(SLIDE, name)[1] for name in test.files]
    assert "80 images in 20 groups" in test.contents.describe("crops")


@pytest.mark.parametrize(
    ("pattern", "first"),
    [(r"s\d+", "s0"), (r"s(\d+)_(\d)", "0"), (r"(x\d)|(s\d)", "s0"), (re.compile("^./s."), "a/s0")],
)
def test_the_first_capture_or_else_the_match_names_the_group(pattern, first, tmp_path):
    write_images(tmp_path, *crops(range(3)))
    assert read(tmp_path, pattern, whole=True).groups[0] == first


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("patient", "matches no image's path, such as a/s0_0.png"),
        ("s[01]", "no group in 4 of the 12 paths: a/s2_0.png"),
        ("(s", "no regular expression: missing \\)"),
        (".*", "every image in a group of its own"),
        ("png", "all images in one group: a/s0_0.png is in 'png'"),
        ("^(.)/", "too few groups .* each of the 2 is the last that some class has"),
        ([1, 2], "list of groups is for arrays"),
        ("", "takes a pattern"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_cause(pattern, message, tmp_path):
    write_images(tmp_path, *crops(range(3)))
    with pytest.raises(InputError, match=message):
        read(tmp_path, pattern)


def test_a_class_of_one_group_is_trained_on_and_named(tmp_path):
    write_images(tmp_path, *crops(range(10)), "c/s99_0.png", "c/s99_1.png")
    with warnings_of("too few groups to test on any: c"):
        assert set(read(tmp_path, SLIDE).labels) == {0, 1}


def test_a_group_in_two_folders_leaves_the_later_one(tmp_path):
    folders = {"train/": [0, 1], "val/": [1, 2], "test/": [0, 2, 3, 4]}
    write_images(tmp_path, *(n for name, slides in folders.items() for n in crops(slides, name)))
    with warnings_of(r"8 of the 16 test images .*\(s0, s2\)", r"4 of the 8 validation .*\(s1\)"):
        parts = [read(tmp_path, SLIDE, split) for split in ("train", "test", "validation")]
    assert [set(part.groups) for part in parts] == [{"s0", "s1"}, {"s3", "s4"}, {"s2"}]


def test_splits_that_share_every_group_are_refused(tmp_path):
    write_images(tmp_path, *crops([0, 1], "train/"), *crops([0, 1], "test/"))
    with pytest.raises(InputError, match=r"Every test image .* Give the data without splits"):
        read(tmp_path, SLIDE)


def table(folder, header="path,diagnosis,Patient ID", patients=("7", "7.0", "P 1", "p_1")):
    names = [f"{n}.png" for n in range(4)]
    write_images(folder, *names)
    lines = map(",".join, zip(names, "abab", patients, strict=True))
    (folder / "list.csv").write_text("\n".join([header, *lines]))
    return folder / "list.csv"


def test_a_column_names_the_groups_and_is_not_taken_for_labels(tmp_path):
    data = read(table(tmp_path), "patient_id", whole=True)
    assert (list(data.groups), data.class_names) == (["7", "7", "p 1", "p 1"], ("a", "b"))


def test_a_pattern_is_not_taken_for_a_column(tmp_path):
    write_images(tmp_path, *(names := crops(range(2))))
    (tmp_path / "list.csv").write_text(
        "\n".join(["path,label,w", *(f"{n},{n[0]},4" for n in names)])
    )
    assert set(read(tmp_path / "list.csv", r"(\w+)_", whole=True).groups) == {"s0", "s1"}


@pytest.mark.parametrize(
    ("header", "patients", "column", "message"),
    [
        ("path,label,patient", "1122", "patinet", "Did you mean 'patient'"),
        ("path,diagnosis,patient", "1122", "patinet", "is none of its columns: path, diagnosis"),
        ("path,label,patient", ["1", "", "2", "NA"], "patient", r"empty for 2 image\(s\): 1.png"),
        ("path,label,patient", "1234", "patient", "every image in a group of its own"),
        ("path,label,patient", "1122", "label", "holds the labels"),
    ],
)
def test_a_bad_column_is_refused_with_its_cause(header, patients, column, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(table(tmp_path, header, patients), column)


def test_arrays_come_with_their_groups(tmp_path, random):
    images, labels, slides = random.random((80, 4, 4)), np.arange(80) % 2, np.arange(80) // 4
    np.savez(tmp_path / "whole.npz", images=images, labels=labels, slide=slides)
    test = read((images, labels), slides)
    assert list(test.groups) == list(map(str, slides[test.positions]))
    assert (len(test), len(set(test.groups))) == (8, 2)
    assert list(read(tmp_path / "whole.npz", "slide").positions) == list(test.positions)

    parts = {"train": np.s_[:42], "test": np.s_[42:]}
    arrays = {"x": images, "y": labels, "slide": slides}
    split = {f"{key}_{part}": arrays[key][parts[part]] for key in arrays for part in parts}
    np.savez(tmp_path / "split.npz", **split)
    with warnings_of("Left out 2 of the 38 test images"):
        read(tmp_path / "split.npz", "slide")

    for data, group_by, message in [
        ((images, labels), slides[1:], r"80 images, but `group_by` has the shape \(79,\)"),
        ((images, labels), np.where(slides, slides, np.nan), "no group for image 0"),
        ((images, labels), "slide", "Arrays have no paths or columns"),
        (tmp_path / "split.npz", "patient", "no array patient_test"),
        ("digits", "slide", "no paths or columns to find groups in"),
    ]:
        with pytest.raises(InputError, match=message):
            read(data, group_by)
