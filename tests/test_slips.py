"""Slips that users make get their true cause, or the reading that was meant."""

import numpy as np
import pytest
from PIL import Image
from support import command

import tfinv
from tfinv import InputError
from tfinv.data.given_images import expand
from tfinv.data.table_options import TableOptions
from tfinv.loading.class_labels import label_lines


def brightest_channel(batch):
    return 10 * batch.mean(axis=(1, 2))


def accuracy(folder, labels, **options):
    """The images are red, green and blue in turn."""
    rows = []
    for number, label in enumerate(labels):
        colour = tuple(np.eye(3, dtype=int)[number % 3] * 200 + number)
        Image.new("RGB", (8, 8), colour).save(folder / f"p{number}.png")
        rows.append(f"p{number}.png,{label}")
    (folder / "list.csv").write_text("\n".join(["path,label", *rows]))
    options |= {"image_size": (8, 8), "translate": 0, "skip": "all", "verbose": False}
    return tfinv.evaluate(brightest_channel, data=folder / "list.csv", **options).rows[0]["value"]


@pytest.mark.parametrize("names", [None, "red,green,blue"])
def test_labels_from_one_that_fill_the_outputs_are_those_outputs(names, tmp_path):
    assert accuracy(tmp_path, [1, 2, 3] * 2, class_names=names) == 1
    assert accuracy(tmp_path, [1, 1, 2] * 2, class_names=names) == pytest.approx(2 / 3)  # from 0
    with pytest.raises(InputError, match="3 outputs"):
        accuracy(tmp_path, [1, 2, 3, 0], class_names=names)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train cnn --image-size 32 --epochs 2", "--image-size takes two values"),
        ("predict m.onnx a.png --mean 0.485 0.456 0.406", "Join the values of --mean with commas"),
        ("audit m.onnx --std 0.2, 0.2, 0.2", "Join the values of --std with commas"),
    ],
)
def test_a_flag_with_the_wrong_count_of_values_is_named(line, message):
    assert message in command(*line.split(), exit_code=2).stderr


def test_a_numbered_folder_after_a_flag_is_no_value_of_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "7").mkdir()
    assert "m.onnx" in command("predict", "m.onnx", "--std", "0.3", "7", exit_code=2).stderr


def test_class_names_may_be_a_list_of_any_length():
    names = [f"class {number}" for number in range(100)]
    assert label_lines(", ".join(names)) == names


def test_predict_says_to_unpack(tmp_path):
    (packed := tmp_path / "digits.csv.gz").touch()
    with pytest.raises(InputError, match=r"Unpack it, and give what it holds\.$"):
        expand([packed], TableOptions())
