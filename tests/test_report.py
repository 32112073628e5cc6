import csv
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest

import tfinv
from tfinv.files import write_text
from tfinv.report.gti_maps import digit_maps
from tfinv.report.summary import summarise

AWKWARD_NAME = '=HYPERLINK("<script>$x$ 猫")'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def row(**changes):
    plain = {"model": "m", "transform": "translate", "range": 2, "metric": "ptop1", "value": 0.25}
    rest = {"ci_low": 0.2, "ci_high": 0.3, "n": 9, "se": None, "seeds": 1, "output": "logits"}
    return {**plain, **rest, **changes}


def test_a_report_is_self_contained_and_names_stay_text(trained, tmp_path):
    models = {AWKWARD_NAME: [trained("mlp"), trained("mlp", seed=1)], "caps": trained("capsnet")}
    results = tfinv.evaluate(models, translate=2, limit=40, verbose=False)
    page = Page(results.save(tmp_path))
    assert "script" not in page.tags
    assert all(link.startswith("data:") for link in page.links)
    assert page.tags.count("img") == 4  # PTop1, accuracy, and MCS apart for logits and lengths
    assert AWKWARD_NAME in page.text
    assert "digits (synthetic)" in page.text
    assert f"{results.rows[0]['value']:.2%} ±" in page.text

    assert json.loads((tmp_path / "results.json").read_bytes())["results"] == results.rows
    with (tmp_path / "results.csv").open(encoding="utf-8", newline="") as file:
        table = list(csv.DictReader(file))
    assert [float(line["value"]) for line in table] == [line["value"] for line in results.rows]
    assert (table[0]["model"], table[0]["canvas"]) == (f"'{AWKWARD_NAME}", "32x32")


def test_gti_results_are_saved_shown_and_loaded_whole(trained, tmp_path):
    results = tfinv.gti({"a/b": trained("capsnet")}, verbose=False)
    page = Page(results.save(tmp_path))
    assert (page.tags.count("svg"), page.tags.count("img")) == (10, 10)
    shown = "".join(re.findall(r"^\s*(\d{18})$", page.text, re.MULTILINE))
    assert shown == "".join(map(str, results.arrays["gti_predictions/a/b"].ravel()))
    loaded = tfinv.Results.load(tmp_path)
    assert (loaded.rows, loaded.about) == (results.rows, results.about)
    np.testing.assert_equal(loaded.arrays, results.arrays)


def test_the_summary_shows_the_end_of_each_curve_and_gti_as_an_error():
    rows = [
        row(transform="downscale", range=0.5, metric="accuracy", value=0.5),
        row(transform="downscale", range=0.9, metric="accuracy"),
        row(transform="gti", range=0, metric="accuracy", se=0.01, seeds=2),
    ]
    shrink, gti = summarise(rows).sections
    assert (shrink.title, shrink.cells["m"]["accuracy"].value) == ("Shrink to 0.5x", "50.00%")
    assert vars(gti.cells["m"]["error"]) == {"value": "75.00% ±1.00", "interval": "70.00 to 80.00%"}


def test_a_map_shows_the_commonest_answer_and_the_share_of_wrong_seeds():
    seeds = np.array([[[[7, 1]]], [[[7, 1]]], [[[2, 7]]], [[[7, 1]]]])
    (seven,) = digit_maps({"gti_predictions/m": seeds, "gti_digits/m": np.array([7])}, "m")
    assert (seven.predictions, seven.wrong, seven.error) == ([[7, 1]], [[0.25, 0.75]], 0.5)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_text(tmp_path / "kept.txt", "old")
    with pytest.raises(UnicodeEncodeError):
        write_text(tmp_path / "kept.txt", "new \ud800")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
