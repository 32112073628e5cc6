"""A worst case is set against its own images, and says which grid it tried."""

import numpy as np
import pytest
from hand_built import dots, watcher
from support import select

import tfinv
from tfinv.report.findings import findings
from tfinv.report.summary import summarise
from tfinv.results.paired import difference_row, paired_gap
from tfinv.results.row import Row

pytestmark = pytest.mark.filterwarnings("ignore:.*near chance")


def row(transform, metric, value, n, **columns):
    interval = {"ci_low": value - 0.05, "ci_high": value + 0.05}
    about = {"model": "m", "transform": transform, "range": 4 * (transform != "none")}
    return Row(**about, metric=metric, value=value, n=n, **interval, **columns)


OTHERS = [row("none", "accuracy", 0.694, 500), row("translate", "ptop1", 0.2, 347)]


def test_an_audit_gives_the_weighted_accuracy_of_the_images_that_it_searched(random):
    # Every brightness is an image's own, and the model errs by brightness alone, wherever it is.
    labels = (np.arange(400) % 5 == 0).astype(int)
    brightness = random.permutation(np.linspace(0.1, 0.4, 400)) + 0.2 * labels
    images = dots(10, 10, count=400) * brightness[:, None, None]

    def model(batch):
        return (batch.sum(axis=(1, 2)) - 0.35) * [-50, 50]

    results = tfinv.audit({"m": model}, images, labels, translate=4, verbose=False)
    (worst,) = select(results.rows, metric="worst_accuracy")
    (plain,) = select(results.rows, transform="none", metric="accuracy")
    assert worst["n"] < plain["n"]
    assert (worst["weighting"], worst["grid"]) == ("classes", "a grid of 25 shifts to 4 px")
    assert worst["untransformed"] == pytest.approx(worst["value"])
    assert worst["untransformed"] != pytest.approx(plain["value"])
    assert not any("every transform tried" in finding for finding in findings(results))


def test_the_finding_and_the_footnotes_give_the_same_images_and_the_grid():
    grid = "a grid of 25 shifts to 4 px"
    rows = [*OTHERS, row("translate", "worst_accuracy", 0.47, 66, untransformed=0.621, grid=grid)]
    assert findings(tfinv.Results(rows)) == [
        "Of 66 images, m gets 62.1% right untransformed, but only 47.0% (42.0 to 52.0%) stay "
        f"right under every transform tried, including {grid}."
    ]
    assert summarise(rows).footnotes[-2:] == [
        f"The worst cases try the random draws and {grid}.",
        "The worst case is over fewer images than the accuracy. Untransformed, m gets 62.1% of "
        "those 66 right.",
    ]


def test_hard_images_are_not_taken_for_a_fall():
    worst = row("translate", "worst_accuracy", 0.47, 66, untransformed=0.47)
    assert findings(tfinv.Results([*OTHERS, worst])) == []


def test_an_earlier_releases_worst_case_is_compared_only_if_it_has_all_the_images():
    some, every = ([*OTHERS, row("translate", "worst_accuracy", 0.47, n)] for n in (66, 500))
    assert findings(tfinv.Results(some)) == []
    assert summarise(some).footnotes[-1] == "The worst case is over fewer images than the accuracy."
    assert findings(tfinv.Results(every))[0].startswith("Of 500 images, m gets 69.4% right")


def test_each_transform_names_its_grid():
    ranges = {"subpixel": True, "rotate": 30, "scale": (0.5, 2), "flip": True, "turns": True}
    images, labels = dots(10, 10, count=2), [0, 0]
    results = tfinv.evaluate(watcher(np.s_[:]), images, labels, verbose=False, **ranges)
    assert [each["grid"] for each in select(results.rows, metric="worst_accuracy")] == [
        "a grid of 25 shifts to 0.5 px",
        "a grid of 9 angles to 30°",
        "a grid of 5 scales to 2x",
        "a grid of 5 scales to 0.5x",
        "the mirror image",
        "every quarter turn",
    ]


def test_a_difference_has_no_untransformed_accuracy():
    worst = row("translate", "worst_accuracy", 0.5, 4, untransformed=0.75)
    gap = paired_gap(np.array([[1.0, 0, 1, 0]]), np.array([[1.0, 0, 0, 0]]))
    assert difference_row(worst, worst, gap).untransformed is None
