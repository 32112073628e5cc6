import csv
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest

import tfinv
from tfinv.report.pictures.gti_maps import class_maps
from tfinv.report.summary import Cell, summarise
from tfinv.results.row import Row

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
    rest = {"ci_low": 0.2, "ci_high": 0.3, "n": 90, "se": None, "seeds": 1, "output": "logits"}
    return Row(**plain | rest | changes)


def test_a_report_is_self_contained_and_names_stay_text(trained, tmp_path):
    models = {AWKWARD_NAME: [trained("mlp"), trained("mlp", seed=1)], "caps": trained("capsnet")}
    results = tfinv.evaluate(
        models, translate=2, limit=40, per_class=True, misclassified=True, verbose=False
    )
    page = Page(results.save(tmp_path))
    assert page.tags.count("script") == 1  # that of the list of images
    assert all(link.startswith(("data:", "#part-")) for link in page.links)
    for part in (
        "Contents",
        "MCS of logits",
        "MCS of capsule lengths",
        "Sensitivity",
        "change a prediction",
    ):
        assert part in page.text
    assert AWKWARD_NAME in page.text
    assert "digits (synthetic)" in page.text
    assert (
        "tfinv.evaluate(..., translate=2, limit=40, per_class=True, misclassified=True)"
        in page.text
    )
    assert f"{results.rows[0]['value']:.2%} ±" in page.text

    assert json.loads((tmp_path / "results.json").read_bytes())["results"] == results.rows
    with (tmp_path / "results.csv").open(encoding="utf-8", newline="") as file:
        table = list(csv.DictReader(file))
    assert [float(line["value"]) for line in table] == [line["value"] for line in results.rows]
    assert (table[0]["model"], table[0]["canvas"]) == (f"'{AWKWARD_NAME}", "32x32")


@pytest.mark.filterwarnings("ignore:.*centred digits")  # the model is barely trained
def test_gti_results_are_saved_shown_and_loaded_whole(trained, tmp_path):
    results = tfinv.gti({"a/b": trained("capsnet")}, verbose=False)
    page = Page(results.save(tmp_path))
    assert (page.tags.count("svg"), page.tags.count("img")) == (10, 20)
    shown = "".join(re.findall(r"^\s*(\d{18})$", page.text, re.MULTILINE))
    assert shown == "".join(map(str, results.arrays["gti_predictions/a/b"].ravel()))
    loaded = tfinv.Results.load(tmp_path)
    about = results.about
    advice, run = about["advice"]["a/b"], trained("capsnet").path
    advice["command"] = advice["command"].replace(str(run), run.name)  # no absolute path is stored
    assert (loaded.rows, loaded.about) == (results.rows, about)
    np.testing.assert_equal(loaded.arrays, results.arrays)


def test_the_summary_shows_the_end_of_each_curve_and_gti_as_an_error():
    rows = [
        row(transform="downscale", range=0.5, metric="accuracy", value=0.5),
        row(transform="downscale", range=0.9, metric="accuracy"),
        row(transform="gti", range=0, metric="accuracy", se=0.01, seeds=2),
    ]
    shrink, gti = summarise(rows).sections
    assert (shrink.title, shrink.cells["m"]["accuracy"].value) == ("Shrink to 0.5x", "50.00%")
    assert gti.cells["m"]["error"] == Cell("75.00% ±1.00", "70.00 to 80.00%")


def test_a_map_shows_the_commonest_answer_and_the_share_of_wrong_seeds():
    arrays = {
        "gti_predictions/m": np.array([[[[2, 1]]], [[[2, 1]]], [[[0, 2]]], [[[2, 1]]]]),
        "gti_labels/m": np.array([2]),
        "gti_class_names/m": np.array(["ant", "bee", "cat"]),
    }
    (cat,) = class_maps(arrays, "m")
    assert (cat.name, cat.symbol, cat.answers, cat.error) == ("cat", "2", ["21"], 0.5)


@pytest.mark.parametrize(
    ("requirement", "missed"),
    [
        ("ptop1<0.3", ["0.4 (Rotate to 30°)"]),
        ("translate.ptop1 < 30%", []),
        ("ptop1@1<=0.1", []),
        ("ptop1@1<0.1", ["0.1 (Shift to 1 px)"]),
        ("accuracy>0.8", []),
        ("translate.accuracy>0.8", ["0.5 (Shift to 2 px)"]),
    ],
)
def test_requirements(requirement, missed):
    rows = [
        row(transform="none", range=0, metric="accuracy", value=0.9),
        row(metric="accuracy", value=0.5),
        row(range=1, value=0.1),
        row(),
        row(value=1, **{"class": "cat"}),
        row(transform="rotate", range=30, value=0.4),
    ]
    assert tfinv.Results(rows).misses(requirement) == [
        f"m misses {requirement}: {x}" for x in missed
    ]


def test_a_requirement_that_tests_nothing_is_an_error():
    for requirement in ("mcs>0.9", "ptop1@7<0.1", "ptop1<5"):
        with pytest.raises(tfinv.InputError, match=r"Nothing was measured|tests nothing"):
            tfinv.Results([row()]).misses(requirement)


def test_columns_of_a_later_release_are_kept_and_a_damaged_row_is_named(tmp_path):
    tfinv.Results([row(colour="red")]).save(tmp_path)
    assert tfinv.Results.load(tmp_path).rows[0]["colour"] == "red"
    path = tmp_path / "results.json"
    path.write_text(path.read_text().replace('"value": 0.25', '"value": "high"'))
    with pytest.raises(tfinv.InputError, match=r"results\.json is damaged.*\(value: "):
        tfinv.Results.load(tmp_path)
