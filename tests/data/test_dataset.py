"""`Dataset` from the outside: a new reader, one listing, and decoding again."""

import pickle

import numpy as np
import pytest
from image_trees import contents, warnings_of, write_images

import tfinv
from tfinv import InputError
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection
from tfinv.data.images.image_form import ImageForm
from tfinv.data.readers.files.file_reader import Entry, FileIndex, FileReader
from tfinv.data.readers.files.folder import FolderReader
from tfinv.data.readers.table import READERS

NAMES = [f"{label}/{number}.png" for label in "ab" for number in range(10)]


class ListReader(FileReader):
    """Reads a list of paths, whose first letters are their classes."""

    kind = "list"
    suffixes = (".list",)

    def list_files(self):
        entries = [Entry(name, name[0]) for name in self.path.read_text().split()]
        return FileIndex(self.path.parent, entries, ("a", "b"))


@pytest.mark.filterwarnings("ignore:The accuracy of", "ignore:.*near chance")
def test_a_new_reader_is_one_class_in_the_table(tmp_path, monkeypatch):
    monkeypatch.setitem(READERS, ListReader.kind, ListReader)
    write_images(tmp_path, *NAMES)
    (data := tmp_path / "photos.list").write_text("\n".join(NAMES))
    tiny = {"options": {"units": (2,)}, "epochs": 1, "verbose": False}
    run = tfinv.train("mlp", data, out=tmp_path / "run", **tiny)
    assert (run.class_names, run.outcome.test_images) == (("a", "b"), 2)
    results = tfinv.evaluate(tmp_path / "run", translate=0, skip="all", verbose=False)
    assert {row["n"] for row in results.rows} == {2}


def test_a_record_of_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match="npy"):
        Dataset("npy", "/data/set.npy")


def test_a_folder_is_listed_once(tmp_path, monkeypatch):
    write_images(tmp_path, *NAMES)
    listed, list_files = [], FolderReader.list_files
    monkeypatch.setattr(FolderReader, "list_files", lambda r: listed.append(r) or list_files(r))
    dataset = Dataset.parse(tmp_path)
    assert not dataset.has_validation_split()
    assert (len(dataset.read("train")), len(dataset.read("test"))) == (18, 2)
    assert len(listed) == 1


def test_the_same_images_are_decoded_again_in_another_form(tmp_path):
    write_images(tmp_path, *NAMES)
    (tmp_path / "a" / "0-broken.png").write_text("no image")
    dataset = Dataset.parse(tmp_path, skip_bad_files=True)
    with warnings_of("Skipped 1 of 21"):
        data = dataset.read("test", Selection(whole=True)).with_classes(["b", "a"]).sample(5)
    again = data.decoded_as(ImageForm((6, 8), channels=3))
    assert (data.image_shape, again.image_shape) == ((3, 4, 1), (6, 8, 3))
    assert contents(again) == contents(data)
    assert dataset.hash_of(again) == dataset.hash_of(data)
    assert pickle.loads(pickle.dumps(data.decoder))  # a study sends it to other machines


def test_arrays_stay_as_they_are():
    data = Dataset.parse((np.zeros((3, 4, 4)), None)).read("test", Selection(whole=True))
    assert data.decoded_as(ImageForm((6, 8))) is data


def test_splits_and_hashes_are_those_that_stored_runs_count_on(tmp_path):
    write_images(tmp_path, *NAMES)
    folder = Dataset.parse(tmp_path)
    assert list(folder.read("test").files) == ["a/5.png", "b/4.png"]
    assert folder.read("train").sample_hashes[-2:] == (
        "training:5f10583bb7c97149",
        "held-out:h16AEvmyTySfX7iWLC7/8Q==",
    )
    rows = np.arange(30, dtype="uint8")
    np.savez(tmp_path / "set.npz", x=rows.reshape(30, 1, 1), y=rows % 2)
    arrays = Dataset.parse(tmp_path / "set.npz")
    train = arrays.read("train")
    assert arrays.read("test").positions.tolist() == [0, 16, 26]
    assert train.hold_out(2)[1].positions.tolist() == [12, 25]
    assert train.fingerprint() == "612d50d81152401c"
    assert train.sample_hashes[-3:-1] == ("image:aO9UmNm35bo=", "training:5793e7e82929caa8")
