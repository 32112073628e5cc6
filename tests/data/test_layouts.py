"""Folders as people arrange them: read as they are meant, or refused with the cause."""

import shutil

import pytest
from image_trees import read, warnings_of, write_images

from tfinv import InputError
from tfinv.data.dataset import Dataset


def write_layout(root, folders):
    """Writes two images into each folder. `*` stands for the classes day and night."""
    places = dict.fromkeys(f.replace("*", c) for f in folders.split() for c in ("day", "night"))
    write_images(root, *(f"{place}/{n}.png" for place in places for n in range(2)))


@pytest.mark.parametrize(
    ("folders", "counts", "test_split"),
    [
        ("training_set/* test_set/*", {"training_set": 4, "test_set": 4}, "test_set"),
        ("TrainData/* valid2017/*", {"TrainData": 4, "valid2017": 4}, "valid2017"),
        ("seg_train/seg_train/* seg_test/seg_test/*", {"seg_train": 4, "seg_test": 4}, "seg_test"),
        ("train/* seg_test/*", {"train": 4, "seg_test": 4}, "seg_test"),
        ("train/* eval/*", {"train": 4, "eval": 4}, "eval"),
        ("train/* dev/* eval/*", {"train": 4, "dev": 4, "eval": 4}, "eval"),
        ("train1/* train2/* test/*", {"train1 + train2": 8, "test": 4}, "test"),
        ("archive/data/train/* archive/data/test/*", {"train": 4, "test": 4}, "test"),
        ("*/train */val", {"train": 4, "val": 4}, "val"),
        ("unpacked/*", {"": 4}, None),
        ("*/images", {"": 4}, None),
    ],
)
def test_splits_and_wrappers_do_not_become_classes(tmp_path, folders, counts, test_split):
    write_layout(tmp_path, folders)
    data = read(tmp_path)
    assert data.class_names == ("day", "night")
    assert (data.contents.counts, data.contents.test_split) == (counts, test_split)
    assert [
        data.class_names[label] in name for label, name in zip(data.labels, data.files, strict=True)
    ] == [True] * 4
    assert not test_split or all(test_split in name for name in data.files)


@pytest.mark.parametrize("folders", ["bullet_train test_tube", "freight_train passenger_train"])
def test_a_class_may_have_a_splits_word_in_its_name(tmp_path, folders):
    write_layout(tmp_path, folders)
    assert read(tmp_path).class_names == tuple(folders.split())


@pytest.mark.parametrize("folders", ["train_images test_images", "images", "train/train test1"])
def test_folders_that_are_no_classes_give_no_labels(tmp_path, folders):
    write_layout(tmp_path, folders)
    assert read(tmp_path).labels is None


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("entrenamiento/* prueba/*", "folders entrenamiento, prueba, or those inside them: day, n"),
        ("seg_train/* seg_pred", "folders seg_train, or those inside"),
        ("cat_train cat_test dog_train dog_test", "several sets of splits: cat_test, cat_train"),
        ("train/* test/Day test/night", "test in .* spells .* 'Day' for 'day'"),
        ("train/* val/NIGHT", "val in .* spells .* 'NIGHT' for 'night'"),
        ("train/* test/0 test/1", "classes 0, 1, and the training images have none of them"),
    ],
)
def test_an_ambiguous_layout_is_refused(tmp_path, folders, message):
    write_layout(tmp_path, folders)
    with pytest.raises(InputError, match=message):
        read(tmp_path, "train", whole=False)


@pytest.mark.parametrize("naming", ["classes", "known_classes"])
def test_naming_the_classes_settles_a_doubt(tmp_path, naming):
    write_layout(tmp_path, "cat/* dog/*")
    assert len(read(tmp_path, **{naming: ("cat", "dog")})) == 8


@pytest.mark.parametrize(
    ("folders", "message", "test_split"),
    [
        ("train/* test/unknown", "2 images of test in .* no labels", None),
        ("train/* val/images test/*", "2 images of val in .* no labels", "test"),
        ("train/* test/* extra/*", "Left out the images of extra", "test"),
        ("train/* test/* .", "2 images in .* are in no class folder", "test"),
    ],
)
def test_what_is_left_out_is_named(tmp_path, folders, message, test_split):
    write_layout(tmp_path, folders)
    with warnings_of(message):
        data = read(tmp_path, "train", whole=False)
    assert (data.class_names, data.contents.test_split) == (("day", "night"), test_split)
    assert not Dataset.parse(tmp_path).has_validation_split()


def test_a_class_that_training_lacks_is_named(tmp_path):
    write_layout(tmp_path, "train/* test/* test/dusk")
    (tmp_path / "train" / "noon").mkdir()
    with warnings_of("classes with no image: noon", "no training image: dusk"):
        read(tmp_path, "train")


def test_broken_links_and_other_formats_are_named_and_jpeg_2000_is_read(tmp_path):
    write_images(tmp_path, "a/0.png", "b/1.jp2")
    (tmp_path / "c").symlink_to(tmp_path / "unmounted")
    for name in ("scan.dcm", "notes.txt", "LICENSE"):
        (tmp_path / "a" / name).touch()
    with warnings_of(r"1 broken link\(s\) \(c\); 1 file.* \(a/scan.dcm\)\.$"):
        assert list(read(tmp_path).files) == ["a/0.png", "b/1.jp2"]
    (tmp_path / "a" / "0.png").unlink()
    with pytest.raises(InputError, match=r"holds no data .*scan\.dcm"):
        read(tmp_path / "a")


def test_an_image_in_two_splits_is_found_by_content(tmp_path):
    write_layout(tmp_path, "train/* test/*")
    shutil.copy(tmp_path / "train/day/0.png", tmp_path / "train/day/twice.png")
    read(tmp_path)
    shutil.copy(tmp_path / "train/night/1.png", tmp_path / "test/day/copy.png")
    with warnings_of(r"Left out 1 of the \d test images .*test/day/copy.png = train/night/1.png"):
        assert "test/day/copy.png" not in read(tmp_path).files
