"""Label files as people have them."""

import numpy as np
import pytest
from PIL import Image

import tfinv
from tfinv import InputError
from tfinv.loading.class_labels import Labels, label_lines, stored_labels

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
    "fenced": "The labels:\n\n```text\nnight\nday\n```\n",
    "fenced json": '```json\n["night", "day"]\n```',
    "a table by another suffix": "id,name,colour\n1,day,#fff\n0,night,#000\n",
    "markdown": "| id | name |\n|---|---|\n| 0 | night |\n| 1 | day |\n",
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
        "id,name,count\n0,night,120\n1,day,80\n",
        "note,id,Class Name\n,0,night\nbright,1,day\n",
        "name,colour\nnight,black\nday,white\n",
        ",name,id\n0,day,1\n1,night,0\n",
        ",label,name\n0,1,day\n1,0,night\n",
        "0,n00000002,night,dark\n1,n00000001,day,light\n",
        "```csv\nid,name\n0,night\n1,day\n```\n",
        "night,day\n",
    ],
)
def test_a_spreadsheets_table(text, tmp_path):
    (tmp_path / "labels.csv").write_text(text)
    assert Labels.parse(label_lines(tmp_path / "labels.csv")).names == ("night", "day")


def test_names_that_are_numbers_are_not_taken_for_the_positions(tmp_path):
    """Keras sorts numbered folders as text."""
    names = tuple(sorted(map(str, range(11))))
    rows = [f"{name},{position}" for position, name in enumerate(names)]
    (tmp_path / "labels.csv").write_text("\n".join(["name,id", *rows]))
    assert Labels.parse(label_lines(tmp_path / "labels.csv")).names == names


@pytest.mark.parametrize("text", ["", "id,name\n"])
def test_a_table_without_rows_names_no_class(text, tmp_path):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match="names no class"):
        label_lines(tmp_path / "labels.csv")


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
        ("0,night,120\n1,day,80", "2 columns that could name the classes, as in 'night' and '120'"),
        ("id,label,name\n0,N,night\n1,D,day", "2 columns that could name"),
        ("id,name,count\n0,,120\n1,day,80", "no name in the row"),
        ("id,name,count\n0,,120\n1,,80", "no name in the row"),
        pytest.param("night," + "n" * 200_000, "is no CSV", id="an endless cell"),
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


def after_a_background(batch):
    """Output 1 for black, and 2 for white."""
    return np.eye(1001)[1 + (batch.mean(axis=(1, 2, 3)) > 0.5)]


@pytest.mark.filterwarnings("ignore:ImageNet's classes go by")
def test_1001_outputs_have_a_background_before_imagenets_classes(tmp_path):
    for name, colour in (("n01440764", "black"), ("n01443537", "white")):
        (tmp_path / name).mkdir()
        Image.new("RGB", (8, 8), colour).save(tmp_path / name / "1.png")
    options = {"class_names": "imagenet", "image_size": (8, 8)}
    quick = {"translate": 0, "skip": "all", "verbose": False}
    results = tfinv.evaluate(after_a_background, data=tmp_path, **options, **quick)
    assert results.rows[0]["value"] == 1
    images = np.zeros((2, 8, 8, 3), "uint8")
    names = tfinv.load(after_a_background, **options).fitted_to(images, "black").class_names
    assert (len(names), names[0]) == (1001, "background")
    with pytest.raises(InputError, match="those numbers may count or not"):
        tfinv.evaluate(after_a_background, data=(images, [0, 1]), **options, **quick)


def test_imagenets_words_in_a_model_file_also_go_by_their_ids():
    words = ["background", "tench", *(f"class {n}" for n in range(998)), "toilet tissue"]
    assert stored_labels(words).aliases[:3] == ((), ("n01440764",), ("n01443537",))
    assert stored_labels(words[::-1]).aliases is None
