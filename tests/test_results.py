"""`Results`: its record, the figures of single images, and files of the earlier format."""

import json

import numpy as np
import pytest

from tfinv import InputError, Results
from tfinv.results.per_image import CurvePoint, ImageColumns
from tfinv.results.record import Advice, AuditSetup, Check, Doubt, Record
from tfinv.results.row import Row

pytestmark = pytest.mark.usefixtures("blank_figures")

AUDIT = {"audit": {"m": {"choices": {"seed": 3}, "images": "digest"}}}
REPAIR = {"model": "m", "remedies": [], "attempts": [], "original_flips": None, "images": {}}
REPAIR |= {"options": {}, "seconds": 1, "was_interrupted": False}


def row(transform="translate", value=0.25, n=120):
    figures = {"value": value, "ci_low": value, "ci_high": value, "n": n}
    return Row(model="m", transform=transform, range=2, metric="ptop1", **figures)


def of_format_1(folder, transforms, about):
    rows = [row(transform).to_dict() for transform in transforms]
    (folder / "results.json").write_text(json.dumps({"format": 1, "results": rows, "about": about}))
    np.savez(folder / "arrays.npz")
    return Results.load(folder)


def test_a_record_comes_back_as_it_was_saved(tmp_path):
    record = Record(
        "audit",
        doubts={"m": Doubt("wrongly fed", "It is.", "Feed it.", {"bgr": True})},
        checks=[Check("requirement", "m", "ptop1<0.1", False, "It misses.")],
        advice={"m": Advice("Feed it.")},
        audit={"m": AuditSetup({"seed": 0}, "digest", keep_copies=True)},
    )
    Results([row()], record=record).save(tmp_path)
    loaded = Results.load(tmp_path)
    assert (loaded.figures, loaded.record) == ([row()], record)
    assert loaded.about == json.loads((tmp_path / "results.json").read_text())["about"]
    assert loaded.about["advice"] == {"m": {"words": "Feed it."}}


def test_the_verdict_follows_the_figures_and_the_record_but_not_their_copies():
    results = Results([row(value=0.01)])
    results.rows[0]["value"] = 1
    results.about["partial"] = True
    assert results.about["verdict"] == {"m": "stable"}
    results.record.partial = True
    assert results.about["verdict"] == {"m": "none"}
    results.figures.append(row("rotate"))
    assert results.about["verdict"] == {"m": "fragile"}


def test_a_record_that_lacks_the_part_of_its_kind_is_damaged(tmp_path):
    stored = json.loads(Results([row()]).to_json())
    stored["about"]["kind"] = "repair"
    (tmp_path / "results.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match=r"results\.json is damaged.*repair"):
        Results.load(tmp_path)


def test_the_figures_of_single_images_keep_their_documented_names():
    point = CurvePoint("a/b", "translate", 10.0, "Shifts")
    columns = ImageColumns(
        {"ptop1": np.eye(2, 3, dtype=bool)}, {"ptop1": np.ones(3)}, {"mcs": np.ones((2, 4, 3))}
    )
    results = Results([], columns.to_arrays(point))
    assert {name: array.shape for name, array in results.arrays.items()} == {
        "Shifts: translate.ptop1@10/a/b": (2, 3),
        "Shifts: weights_translate.ptop1@10/a/b": (1, 3),
        "Shifts: draws_translate.mcs@10/a/b": (2, 4, 3),
    }
    np.testing.assert_equal(vars(results.per_image(point)), vars(columns))
    assert results.per_image(point.untransformed) == ImageColumns()


@pytest.mark.parametrize(
    ("kind", "transforms", "about"),
    [
        ("evaluation", ["translate", "inspect"], {}),
        ("gti", ["gti"], {}),
        ("inspection", ["inspect"], {}),
        ("audit", ["translate"], AUDIT),
        ("repair", ["translate"], {"repair": REPAIR}),
        ("study", ["gti"], {"budget": "paper", "cuts": [], "claims": [], "published": []}),
    ],
)
def test_format_1_gets_its_kind(kind, transforms, about, tmp_path):
    assert of_format_1(tmp_path, transforms, about).record.kind == kind


def test_a_repair_that_stored_no_proof_is_not_proved(tmp_path):
    repair = of_format_1(tmp_path, ["translate"], {"repair": REPAIR}).record.repair
    assert (repair.proved, repair.reasons) == (False, ("Its record holds no proof.",))


def test_only_an_audit_without_verdicts_counted_copies(tmp_path):
    for more, keeps in (({}, True), ({"verdict": {"m": "fragile"}}, False)):
        stored = of_format_1(tmp_path, ["translate"], AUDIT | more)
        assert stored.record.audit["m"].keep_copies is keeps


def test_an_audit_of_format_1_gets_the_random_numbers_that_it_was_measured_with(tmp_path):
    # The first image's, as the release that wrote this format drew them: alone, and mixed.
    expected = {
        "translate": ([0.0856, 0.2368], [0.8984, 0.4558]),
        "rotate": ([0.2533, 0.4072], [0.1173, 0.103]),
        "upscale": ([0.0255, 0.7433], [0.103, 0.103]),
        "downscale": ([0.1028, 0.3199], [0.897, 0.897]),
        "subpixel": ([0.1367, 0.8838], [0.609, 0.0686]),
        "flip": ([0.457, 0.8327], [0.1245, 0.9857]),
        "turns": ([0.6822, 0.6001], [0.2755, 0.5321]),
        "shear": ([0.3508, 0.9403], [0.1912, 0.5054]),
    }
    arrays = of_format_1(tmp_path, [*expected, "mixed"], AUDIT).arrays
    assert {array.shape for array in arrays.values()} == {(120, 2)}
    for name, numbers in expected.items():
        found = [arrays[f"random.{prefix}{name}/m"][0] for prefix in ("", "mixed.")]
        np.testing.assert_allclose(found, numbers, atol=1e-4)
    (tmp_path / "arrays.npz").unlink()
    assert Results.load(tmp_path).arrays == {}  # so it is still refused as a baseline


def test_a_name_that_is_not_utf_8_survives_the_record(tmp_path):
    name = b"caf\xe9".decode(errors="surrogateescape")
    record = Record("evaluation", data=name, notes=[name], advice={name: Advice(name, name)})
    Results([row().changed(model=name)], record=record).save(tmp_path)
    assert Results.load(tmp_path).record == record
