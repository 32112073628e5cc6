"""Writes small folders of images, and reads them as a command does."""

import contextlib
import re

import numpy as np
import pytest
from PIL import Image

from tfinv import TfinvWarning
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection
from tfinv.progress import SILENT


def write_images(root, *names):
    """Writes each image in a grey that tells its position among the names."""
    for index, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        kind = "JPEG2000" if name.endswith(".jp2") else "PNG"
        Image.new("L", (4, 3), index).save(root / name, kind)


def read(source, split="test", skip_bad_files=False, progress=SILENT, **wanted):
    choices = {"whole": True, "announce": True, **wanted}
    return Dataset.parse(source, skip_bad_files).read(split, Selection(**choices), progress)


def contents(data):
    """Returns the position and the class of each image that `write_images` wrote."""
    greys = np.round(255 * data.images[:][:, 0, 0, 0]).astype(int).tolist()
    return list(zip(greys, (data.class_names[label] for label in data.labels), strict=True))


@contextlib.contextmanager
def warnings_of(*patterns):
    """Expects these warnings, in this order, and no other."""
    with pytest.warns(TfinvWarning) as caught:
        yield
    messages = [str(warning.message) for warning in caught]
    assert len(messages) == len(patterns), messages
    assert all(map(re.search, patterns, messages)), messages
