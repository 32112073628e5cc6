"""Data sets that the hub's `datasets` and pandas wrote read as those libraries read them."""

import json

import numpy as np
import pytest
from producing import opens, produced

from tfinv.data.dataset import Dataset, with_table_options
from tfinv.data.image_set import Selection
from tfinv.data.splits import serving


def entry(library, form, example, path, answers=None, **options):
    flags = " ".join(f"`--{name.replace('_', '-')}`" for name in options)
    answers = answers or path.removesuffix(".parquet")
    return opens(library, form, example, path, answers, options, remark=flags and f"Needs {flags}")


@pytest.mark.parametrize(
    ("path", "answers", "options"),
    [
        entry("datasets", "parquet file", "images and a ClassLabel", "file.parquet"),
        entry(
            "datasets",
            "parquet file",
            "two ClassLabels",
            "two_labels.parquet",
            label_column="fine_label",
        ),
        entry("datasets", "parquet file", "paths of local images", "paths.parquet"),
        entry("datasets", "folder of parquet shards", "three splits", "shards"),
        entry("datasets", "folder of parquet shards", "test labels of -1", "withheld"),
        entry("datasets", "`save_to_disk` folder", "three splits", "saved"),
        entry("datasets", "image folder", "splits and class folders", "classes"),
        entry("datasets", "image folder", "`metadata.csv` in each split", "metadata_csv"),
        entry("datasets", "image folder", "`metadata.jsonl` in each split", "metadata_jsonl"),
        entry("datasets", "image folder", "`metadata.parquet` in each split", "metadata_parquet"),
        entry("datasets", "image folder", "`metadata.csv` at the top", "top"),
        entry("pandas", "CSV", "with its index", "pandas/index.csv", "pandas"),
        entry("pandas", "CSV", "read and saved again", "pandas/twice.csv", "pandas"),
        entry("pandas", "CSV", "for Excel", "pandas/excel.csv", "pandas"),
        entry("pandas", "CSV", "`get_dummies`", "pandas/hot.csv", "pandas"),
        entry("pandas", "CSV", "named pixel columns", "pixels.csv", "pixels"),
        entry("pandas", "CSV", "numbered pixel columns", "numbered.csv", "pixels"),
        entry("pandas", "JSON", "records", "pandas/records.json", "pandas"),
        entry("pandas", "parquet file", "paths, with its index", "pandas/frame.parquet", "pandas"),
    ],
)
def test_a_data_set_reads_as_its_library_reads_it(path, answers, options, record_property):
    folder = produced("data_sets.py")
    theirs = json.loads((folder / f"{answers}.json").read_text())
    record_property("producer", theirs["producer"])
    dataset = Dataset.parse(with_table_options(folder / path, options))
    assert set(dataset.reader.stored_splits()) == set(theirs["splits"])
    for split, stored in serving(theirs["splits"]).items():
        ours, expected = dataset.read(split, Selection(whole=True)), theirs["splits"][stored]
        assert list(ours.class_names) == theirs["classes"]
        images = ours.images[:]
        levels = images if images.dtype == np.uint8 else np.rint(255 * images).astype(int)
        labels = [ours.class_names[label] for label in ours.labels]
        assert (levels.tolist(), labels) == (expected["images"], expected["labels"])
