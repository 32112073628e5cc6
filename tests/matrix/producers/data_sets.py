"""Writes tiny data sets with the hub's `datasets` and with pandas, and reads each back with them.

Beside a data set NAME, NAME.json has what its own library gives: the class names, and each split's
pixels and labels.
"""

import json
import os
import sys
from pathlib import Path

OUT = Path(sys.argv[1])
os.environ.update(HF_DATASETS_OFFLINE="1", HF_HUB_OFFLINE="1", HF_HOME=str(OUT / "cache"))

import datasets  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
from PIL import Image  # noqa: E402

NAMES = ["tulip", "daisy", "rose"]  # not sorted, so that their order tells
SIZES = {"train": 9, "validation": 4, "test": 5}
RANDOM = np.random.default_rng(0)
PIXELS = {split: RANDOM.integers(0, 256, (n, 8, 8, 3), "uint8") for split, n in SIZES.items()}
LABELS = {split: RANDOM.permutation(np.arange(n) % 3).tolist() for split, n in SIZES.items()}


def note(name, library, classes, splits):
    """`splits` has a list of images and one of class names for each split."""
    splits = {
        split: {"images": [np.asarray(each).tolist() for each in images], "labels": list(labels)}
        for split, (images, labels) in splits.items()
    }
    producer = f"{library.__name__} {library.__version__}"
    content = {"producer": producer, "classes": list(classes), "splits": splits}
    (OUT / f"{name}.json").write_text(json.dumps(content))


def note_loaded(name, loaded, image="image", label="label"):
    if not isinstance(loaded["train"].features[label], datasets.ClassLabel):
        loaded = loaded.class_encode_column(label)
    classes = loaded["train"].features[label].names
    splits = {
        split: (list(part[image]), [classes[number] for number in part[label]])
        for split, part in loaded.items()
        if max(part[label]) >= 0
    }
    note(name, datasets, classes, splits)


def in_memory(split, image="image", label="label", labels=None, **more):
    features = {image: datasets.Image(), label: datasets.ClassLabel(names=NAMES)}
    features |= {name: datasets.ClassLabel(names=["a", "b"]) for name in more}
    columns = {image: list(map(Image.fromarray, PIXELS[split])), label: labels or LABELS[split]}
    return datasets.Dataset.from_dict(columns | more, datasets.Features(features))


def save_images(folder, split, by_class=False):
    """Returns their paths from the folder."""
    names = [f"{NAMES[label]}/" * by_class + f"{n}.png" for n, label in enumerate(LABELS[split])]
    for name, pixels in zip(names, PIXELS[split], strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)
    return names


def words(split):
    return [NAMES[label] for label in LABELS[split]]


def one_file(name, data, **columns):
    data.to_parquet(OUT / f"{name}.parquet", batch_size=4)
    loaded = datasets.load_dataset("parquet", data_files=str(OUT / f"{name}.parquet"))
    note_loaded(name, loaded, **columns)


def sharded(name, parts, **columns):
    for split, data in parts.items():
        for n in range(2):
            shard = data.shard(2, n, contiguous=True)
            shard.to_parquet(OUT / name / "data" / f"{split}-{n:05}-of-00002.parquet", batch_size=2)
    note_loaded(name, datasets.load_dataset(str(OUT / name)), **columns)


def image_folder(name):
    note_loaded(name, datasets.load_dataset("imagefolder", data_dir=str(OUT / name)))


def write_table(frame, path):
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_parquet(path)


def with_datasets():
    one_file("file", in_memory("train"))
    coarse = [label % 2 for label in LABELS["train"]]
    two = in_memory("train", "img", "fine_label", coarse_label=coarse)
    one_file("two_labels", two, image="img", label="fine_label")
    paths = [str(OUT / "local" / name) for name in save_images(OUT / "local", "train")]
    features = in_memory("train").features
    columns = {"image": paths, "label": LABELS["train"]}
    one_file("paths", datasets.Dataset.from_dict(columns, features))

    every = {split: in_memory(split) for split in SIZES}
    sharded("shards", every)
    sharded("withheld", every | {"test": in_memory("test", labels=[-1] * SIZES["test"])})
    datasets.DatasetDict(every).save_to_disk(OUT / "saved", num_shards=dict.fromkeys(SIZES, 2))
    note_loaded("saved", datasets.load_from_disk(OUT / "saved"))

    for split in SIZES:
        save_images(OUT / "classes" / split, split, by_class=True)
    image_folder("classes")
    for suffix in ("csv", "jsonl", "parquet"):
        for split in SIZES:
            folder = OUT / f"metadata_{suffix}" / split
            frame = pd.DataFrame({"file_name": save_images(folder, split), "label": words(split)})
            write_table(frame[::-1].reset_index(drop=True), folder / f"metadata.{suffix}")
        image_folder(f"metadata_{suffix}")
    # The table overrules folders that look like classes.
    names = save_images(OUT / "top", "train", by_class=True)
    frame = pd.DataFrame({"file_name": names, "label": words("train")[::-1]})
    write_table(frame, OUT / "top" / "metadata.csv")
    image_folder("top")


def with_pandas():
    folder = OUT / "pandas"
    frames = [
        pd.DataFrame(
            {
                "path": [f"{split}/{name}" for name in save_images(folder / split, split)],
                "species": words(split),
                "split": split,
            }
        )
        for split in SIZES
    ]
    frame = pd.concat(frames)
    frame.to_csv(folder / "index.csv")
    pd.read_csv(folder / "index.csv").to_csv(folder / "twice.csv")
    frame.to_csv(folder / "excel.csv", sep=";", encoding="utf-8-sig", lineterminator="\r\n")
    frame.to_json(folder / "records.json", orient="records", indent=1)
    frame.to_parquet(folder / "frame.parquet")
    pd.get_dummies(frame, columns=["species"], prefix="", prefix_sep="").to_csv(folder / "hot.csv")
    splits = {
        split: ([Image.open(folder / path) for path in part["path"]], part["species"])
        for split, part in pd.read_csv(folder / "index.csv").groupby("split")
    }
    note("pandas", pd, frame["species"].astype("category").cat.categories, splits)

    grey = pd.DataFrame(PIXELS["train"][..., 0].reshape(-1, 64))
    grey.assign(label=LABELS["train"]).to_csv(OUT / "numbered.csv")
    grey = grey.add_prefix("pixel")
    grey.insert(0, "label", LABELS["train"])
    grey.to_csv(OUT / "pixels.csv", index=False)
    read = pd.read_csv(OUT / "pixels.csv")
    labels = read.pop("label").astype(str)
    note("pixels", pd, "012", {"train": (read.to_numpy().reshape(-1, 8, 8, 1), labels)})


with_datasets()
with_pandas()
