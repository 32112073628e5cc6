"""What a default audit adds costs it no judged figure, and stays within its budget."""

import numpy as np
import pytest
from support import select

import tfinv

pytestmark = pytest.mark.usefixtures("blank_figures")

RANDOM = np.random.default_rng(0)
LABELS = np.arange(700) % 2
IMAGES = np.float32(0.43 + 0.1 * LABELS[:, None, None] + RANDOM.normal(0, 0.1, (700, 40, 40))).clip(
    0, 1
)
WITHOUT = {"brightness": 0, "jpeg": 0, "resizers": False}


def by_light(line=0.48):
    return lambda batch: (batch[:, 4:16, 4:16].mean(axis=(1, 2, 3))[:, None] - line) * [-9, 9]


def audit(model=None, count=700, **options):
    given = {"image_size": (20, 20), "input_range": (0, 1), "verbose": False} | options
    return tfinv.audit({"m": model or by_light()}, IMAGES[:count], LABELS[:count], **given)


def images_by_transform(results):
    return {row["transform"]: row["n"] for row in select(results.rows, metric="accuracy")}


@pytest.mark.parametrize("named", [{}, {"mixed": True}, {"flip": True, "turns": True}])
def test_no_judged_figure_moves(named):
    results = audit(**named)
    assert results.about["passes"] <= 8000
    assert select(results.rows, apart=None) == select(audit(**named, **WITHOUT).rows, apart=None)
    apart = {row["transform"] for row in select(results.rows, apart=True)}
    assert apart == {"brightness", "jpeg", "resizer", "flip", "turns"} - named.keys()


def test_they_share_what_is_left_and_say_so(tmp_path):
    results = audit()
    counts = images_by_transform(results)
    assert counts["rotate"] == 500
    assert {counts[name] for name in ("flip", "turns", "brightness", "jpeg", "resizer")} == {189}
    rows = results.images.query("transform == 'brightness'")
    right = rows[rows.label == rows.prediction]
    (changes,) = select(results.rows, transform="brightness", metric="ptop1")
    assert (changes["value"], changes["n"]) == (pytest.approx(right.changed.mean()), len(right))
    (accuracy,) = select(results.rows, transform="brightness", metric="accuracy")
    assert accuracy["untransformed"] == pytest.approx(len(right) / 189)
    assert "over 189 of the images" in results.save(tmp_path).read_text("utf-8")


def test_few_images_all_get_them_and_a_requirement_keeps_its_images():
    assert set(images_by_transform(audit(count=300)).values()) == {300}
    assert images_by_transform(audit(require="flip.ptop1<0.5"))["flip"] == 500
    required = {"count": 300, "require": "worst_accuracy>0"}
    with_them, without = audit(**required), audit(**required, **WITHOUT)
    assert with_them.record.checks == without.record.checks


def test_brightness_fails_a_job_only_once_it_is_named():
    still = {"subpixel": False, "translate": 1, "rotate": 0, "scale": (1, 1)}
    assert not audit(**still, require="ptop1<0.05").record.failed_checks
    (failed,) = audit(**still, require="ptop1<0.05", brightness=0.3).record.failed_checks
    assert "Brightness" in failed.name


def test_one_that_is_named_beside_a_baseline_is_judged_on_the_baselines_images():
    def by_contrast(batch):  # it is as right as `by_light`, and darkness blinds it
        scores = by_light()(batch)
        return np.where(batch.mean(axis=(1, 2, 3))[:, None] < 0.38, -scores, scores)

    baseline = audit()
    assert not audit(by_contrast, baseline=baseline).record.failed_checks
    failed = audit(by_contrast, baseline=baseline, brightness=0.3).record.failed_checks
    assert failed
    assert all("Brightness" in check.name for check in failed)
