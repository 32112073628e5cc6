"""Label files as people have them."""

import numpy as np
import pytest
from PIL import Image

import tfinv
from tfinv import InputError
from tfinv.loading.class_labels import Labels, label_lines

FILES = {
    "lines": "night\r\nday\r\n\r\n",
    "teachable machine": "0 night\n1 day\n",
    "out of order": "1: day\n0: night",
    "from one": "1,night\n2,day\n",
    "tabs": "0\tnight\n1\tday\n",
    "wordnet": "n00000002 night, dark\nn00000001 day, light\n",
    "json list": '["night", "day"]',
    "json map": '{"1": "day", "0": "night"}',
    "class_indices": '{"day": 1, "night": 0}',
    "keras' index": '{"0": ["n00000002", "night"], "1": ["n00000001", "day"]}',
    "transformers": '{"model_type": "vit", "id2label": {"0": "night", "1": "day"}}',
    "printed dict": "{0: 'night',\n 1: \"day\"}",
    "printed list": "['night', 'day']\n",
}


def labels_of(text, folder, encoding="utf-8"):
    (folder / "labels.txt").write_text(text, encoding, newline="")
    return Labels.parse(label_lines(folder / "labels.txt"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_words_in_the_order_of_the_outputs(form, encoding, tmp_path):
    assert labels_of(FILES[form], tmp_path, encoding).names == ("night", "day")


@pytest.mark.parametrize(
    "text",
    [
        '"0","night"\n"1","day"\n',
        "sep=;\nindex;name\n0;night;\n1;day;\n;;\n",
        "night,\nday,\n",
        'n00000002,"night, dark"\nn00000001,"day, light"\n',
        "name,id\nday,1\nnight,0\n",
        "id,name\n0.0,night\n1.0,day\n",
    ],
)
def test_a_spreadsheets_table(text, tmp_path):
    (tmp_path / "labels.csv").write_text(text)
    assert Labels.parse(label_lines(tmp_path / "labels.csv")).names == ("night", "day")


@pytest.mark.parametrize("lines", [["1 euro", "2 euro"], ["20 km/h", "30 km/h"], ["0 cat", "dog"]])
def test_a_number_that_is_no_position_stays_in_the_name(lines):
    assert Labels.parse(lines).names == tuple(lines)


def test_two_classes_of_one_name_stay_two():
    assert Labels.parse(["crane", "cat", "crane"]).names == ("crane (0)", "cat", "crane (2)")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "names no class"),
        ('{"0": "night", "2": "day"}', "without a gap"),
        ('["night", null]', "None is no name"),
        ('["night", "day"', "no JSON list"),
        ("{0: open('night')}", "no JSON list"),
    ],
)
def test_a_file_that_gives_no_clear_order_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        labels_of(text, tmp_path)


@pytest.mark.parametrize("folders", [("Night", "Day"), ("n00000002", "n00000001"), ("dark", "day")])
def test_folders_match_by_word_or_id(folders, tmp_path):
    for name, colour in zip(folders, ("black", "white"), strict=True):
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.new("RGB", (8, 8), colour).save(tmp_path / "data" / name / "1.png")
    (tmp_path / "labels.txt").write_text(FILES["wordnet"])

    def brightness(batch):
        return np.outer(batch.mean(axis=(1, 2, 3)) - 0.5, [-1, 1])

    model = tfinv.load(brightness, class_names=tmp_path / "labels.txt", image_size=(8, 8))
    results = tfinv.evaluate(model, data=tmp_path / "data", translate=0, skip="all", verbose=False)
    assert (model.class_names, results.rows[0]["value"]) == (("night", "day"), 1)
