"""A transform at any stage is one class in one table, and every verb then knows it."""

import json

import numpy as np
import pytest
from PIL import Image
from support import run_python

# Options are made from the table as tfinv is imported, so this needs a process of its own.
PROGRAM = """
import json, sys
import numpy as np
from tfinv.options import Switch, option
from tfinv.transforms import table
from tfinv.transforms.transform import FileTransform, PixelTransform, TransformOption, Words

class Exposure(PixelTransform):
    name = "exposure"
    option = TransformOption("exposure", float, option(0.0, "The most light to add or take."))
    words = Words("Light to {:g}", "lit by up to {:g}", "--exposure {:g}", "Light", "Change")

    def apply(self, images, amounts):
        return images + amounts[:, None, None, None]

    def describe(self, amount):
        return f"lit by {amount:.2f}"

class Cropped(FileTransform):
    name = "cropped"
    option = TransformOption("cropped", Switch, option(False, "The centre of the file."))
    words = Words("Cropped", "cropped", "--cropped")

    def sample(self, uniform, max_magnitude):
        return np.ones(len(uniform))

    def decoding(self, amount):
        return {"resize": "crop"} if amount else {}

    def describe(self, amount):
        return "cropped"

for each in (Exposure(), Cropped()):
    table.TRANSFORMS[each.name], table.WORDS[each.name] = each, each.words

import tfinv
from tfinv.cli import app
from typer.testing import CliRunner

def is_light(images):
    excess = images.mean(axis=(1, 2, 3)) - 0.5
    return np.stack([excess, -excess], axis=1)

photos, out = sys.argv[1:]
asked = {"exposure": 0.4, "cropped": True}
results = tfinv.evaluate(is_light, data=photos, image_size=(8, 8), **asked)
import tensorflow as tf
try:
    tfinv.augment(tf.data.Dataset.from_tensors(np.full((4, 8, 8, 1), 200.0)), exposure=0.4)
except tfinv.InputError as error:
    not_augmented = str(error)
lit = tfinv.evaluate(is_light, data=photos, image_size=(8, 8), exposure=0.4, edge="zeros")
print(json.dumps({
    "not_augmented": not_augmented,
    "notes": lit.about["notes"],
    "changes": {row["transform"]: row["value"] for row in results.rows if row["metric"] == "ptop1"},
    "page": results.save(out).read_text("utf-8"),
    "help": CliRunner().invoke(app, ["train", "--help"]).output,
}))
"""


def test_a_new_transform_is_measured_reported_and_offered(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for number in range(400):  # 0.6 grey as a whole, and 0.2 in the middle
        pixels = np.full((8, 24), 204, np.uint8)
        pixels[:, 8:16] = 51
        pixels[0, :2] = divmod(number, 20)
        Image.fromarray(pixels).save(photos / f"{number}.png")
    found = json.loads(run_python(PROGRAM, photos, tmp_path / "out"))
    # The mean is about 0.59, so a uniform change of up to 0.4 takes it under 0.5 in 31 of 80.
    assert found["changes"] == {"exposure": pytest.approx(31 / 80, abs=0.07), "cropped": 1}
    assert "Light to 0.4" in found["page"]
    assert "--exposure" in found["help"]
    assert "Leave `exposure` out" in found["not_augmented"]
    assert "black frame" not in " ".join(found["notes"])
