"""Parquet and Arrow files that hold images, as the hub keeps them."""

import importlib.util
import io
import json
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from image_trees import contents, read, warnings_of, write_images
from PIL import Image

from tfinv import InputError
from tfinv.data.dataset import Dataset, with_table_options
from tfinv.data.given_images import expand, read_all
from tfinv.data.images.image_form import ImageForm
from tfinv.data.readers.tabular import parquet
from tfinv.data.table_options import TableOptions
from tfinv.progress import SILENT

NAMES = ["tulip", "daisy"]


def png(grey):
    Image.new("L", (4, 3), grey).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write_shard(path, greys, labels=None, name=None, names=NAMES, **more):
    """An image's grey tells it, and by default its label is whether that is odd."""
    images = [{"bytes": png(grey), "path": name} for grey in greys]
    table = pa.table({"image": images, "label": labels or [grey % 2 for grey in greys], **more})
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": names}}
    about = json.dumps({"info": {"features": features}})
    table = table.replace_schema_metadata({"huggingface": about})
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=3)
    else:
        with pa.ipc.new_stream(path, table.schema) as stream:
            stream.write_table(table, 3)
    return path


def labelled(*greys):
    return [(grey, NAMES[grey % 2]) for grey in greys]


@pytest.mark.parametrize(
    "form",
    [
        "data/{split}-0000{n}-of-00002.parquet",
        "plain_text/{split}-0000{n}-of-00002-7b34565378f02992.parquet",
        "default/{split}/000{n}.parquet",
        "{split}/data-0000{n}-of-00002.arrow",
    ],
)
def test_shards_keep_their_splits_and_the_order_of_their_classes(tmp_path, form):
    for split, first in (("train", 0), ("test", 8)):
        for n in (0, 1):
            start = first + 4 * n
            write_shard(tmp_path / form.format(split=split, n=n), range(start, start + 4))
    assert contents(read(tmp_path, "train")) == labelled(*range(8))
    test = read(tmp_path)
    assert (contents(test), test.class_names) == (labelled(*range(8, 16)), tuple(NAMES))
    assert test.files[5] == "test/5"


def test_a_picture_for_the_readme_is_no_data(tmp_path):
    write_images(tmp_path, "assets/sample.png")
    write_shard(tmp_path / "data" / "test-00000-of-00001.parquet", [1, 2])
    assert contents(read(tmp_path)) == labelled(1, 2)


def test_minus_one_is_no_label(tmp_path):
    write_shard(tmp_path / "train.parquet", [0, 1])
    write_shard(tmp_path / "validation.parquet", [2, 3])
    withheld = write_shard(tmp_path / "test.parquet", [4, 5], [-1, -1])
    with warnings_of("Left out 2 images of test"):
        assert contents(read(tmp_path)) == labelled(2, 3)
    assert read(withheld).labels is None


def test_only_the_images_that_are_used_are_written_out_and_none_outside_its_folder(tmp_path):
    dataset = Dataset.parse(write_shard(tmp_path / "a.parquet", range(40), name="../../x/y.png"))
    data = read(dataset, limit=4)
    written = sorted(path.name for path in dataset.reader.index.root.iterdir())
    assert written == sorted(f"{grey}-y.png" for grey, _ in contents(data))
    assert len(written) == 4
    again = pickle.loads(pickle.dumps(data.decoder))(data.positions, ImageForm((6, 8)), SILENT)
    assert again[0].shape == (4, 6, 8, 1)


def test_copies_leave_the_test_split_unless_the_set_is_too_large_to_search(tmp_path, monkeypatch):
    write_shard(tmp_path / "train.parquet", [0, 1])
    write_shard(tmp_path / "test.parquet", [2, 1])
    with warnings_of(r"Left out 1 of the 2 test .*test/1 = train/1"):
        assert contents(read(tmp_path)) == labelled(2)
    monkeypatch.setattr(parquet, "_LARGEST_SEARCHED_BYTES", 0)
    with warnings_of("not searched for copies"):
        assert contents(read(tmp_path)) == labelled(2, 1)


def test_it_is_known_again_by_its_images(tmp_path):
    trained = write_shard(tmp_path / "a.parquet", range(40))
    hashes = read(trained, "train", whole=False).sample_hashes
    moved = Dataset.parse(trained.rename(tmp_path / "b.parquet"))
    other = Dataset.parse(write_shard(trained, range(100, 140)))
    assert moved.reader.is_known_by(hashes, str(trained))
    assert not other.reader.is_known_by(hashes, str(trained))


def test_options_choose_among_columns(tmp_path):
    more = {"mask": [png(7), png(8)], "kind": ["x", "y"], "patient": [1, 1]}
    path = write_shard(tmp_path / "a.parquet", [0, 1], **more)
    assert contents(read(path)) == labelled(0, 1)
    options = {"image_column": "mask", "label_column": "kind"}
    assert contents(read(with_table_options(path, options))) == [(7, "x"), (8, "y")]


def test_no_other_column_stands_in_for_splits_or_withheld_labels(tmp_path):
    write_shard(tmp_path / "train.parquet", [0, 1], subset=["web", "lab"])
    test = write_shard(tmp_path / "test.parquet", [2, 3], [None, None], source=["web", "lab"])
    with warnings_of("Left out 2 images of test"):
        assert contents(read(tmp_path, "train")) == labelled(0, 1)
    assert read(test).labels is None


def test_predict_reads_the_test_split_of_parquet_and_a_table_of_pixels(tmp_path):
    write_shard(tmp_path / "hub" / "train.parquet", [0, 1])
    write_shard(tmp_path / "hub" / "test.parquet", [1, 3], name="cat.png")
    rows = [[f"pixel{n}" for n in range(64)], ["7"] * 64, ["9"] * 64]
    (tmp_path / "test.csv").write_text("\n".join(map(",".join, rows)))
    files = expand([tmp_path / "hub", tmp_path / "test.csv"], TableOptions())
    found = {
        name.removeprefix(f"{tmp_path}/"): round(
            float(image.max()) * (255 if image.max() < 1 else 1)
        )
        for names, images in read_all(files, ImageForm((3, 4)), False, SILENT)
        for name, image in zip(names, images[:], strict=True)
    }
    assert found == {
        "hub[test/0-cat.png]": 1,
        "hub[test/1-cat.png]": 3,
        "test.csv[0]": 7,
        "test.csv[1]": 9,
    }


def test_missing_shards_and_other_splits_are_named(tmp_path):
    write_shard(tmp_path / "train-00001-of-00003.parquet", [0, 1])
    write_shard(tmp_path / "extra-00000-of-00001.parquet", [2, 3])
    with warnings_of("Left out extra", "only 1 of the 3 files of train"):
        assert contents(read(tmp_path)) == labelled(0, 1)


def test_what_is_unclear_or_damaged_is_refused(tmp_path, monkeypatch):
    def refused(path, message):
        with pytest.raises(InputError, match=message):
            read(path)

    small = write_shard(tmp_path / "160px" / "train.parquet", [0, 1])
    write_shard(tmp_path / "320px" / "train.parquet", [0, 1])
    refused(tmp_path, "2 sets of images: 160px/train.parquet, 320px/train.parquet")
    write_shard(small.with_stem("test"), [2, 3], names=NAMES[::-1])
    refused(small.parent, "name different classes")
    refused(write_shard(small, [0, 1], [0, 2]), "Row 1 .* has the label 2, of 2 classes")
    small.write_bytes(small.read_bytes()[:-20])
    refused(small, "damaged or cut off")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    refused(small, "pip install pyarrow")
