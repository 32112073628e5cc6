"""Groups through `train`, `audit` and `fix`: on one side of every split, and in every interval."""

import importlib
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import command, select
from test_proof import bars, top_watcher

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.results.paired import paired_gap
from tfinv.statistics import unit_interval, wilson_interval

pytestmark = pytest.mark.usefixtures("counted_time", "blank_figures")
SLIDE = r"(s\d+)_"
QUIET = {"verbose": False}


def write_slides(root, slides, size=4):
    images, labels = bars(size * len(slides), seed=slides[0])
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = root / str(label) / f"s{slides[index // size]}_{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(path)
    return root


def slides_of(repair):
    parts = {p: {re.search(SLIDE, n)[1] for n in names} for p, names in repair.splits.items()}
    assert sum(map(len, parts.values())) == len(set().union(*parts.values()))
    assert repair.record.groups == {part: len(slides) for part, slides in parts.items()}
    return parts


def trained(folder, data, **options):
    top_watcher().save(folder / "mine.keras")
    options = {"epochs": 1, "learning_rate": 1e-6, "input_range": (0, 1), **options}
    return tfinv.train(folder / "mine.keras", data, out=folder / "run", **options)


@pytest.mark.parametrize(
    "scenario",
    ["40 groups of unrelated images", "40 groups of near copies", "10 groups of similar images"],
)
def test_intervals_over_groups_cover_the_truth(scenario, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    simulated = importlib.import_module("group_coverage").SCENARIOS[scenario]
    assert min(simulated.coverage(2000)) >= 0.92
    assert (max(simulated.coverage(200, counts_groups=False)) < 0.7) == bool(simulated.likeness)


@pytest.mark.parametrize("rate", [0, 0.2])
def test_copies_of_an_image_add_no_certainty(rate, random):
    first, second = random.random((2, 1, 200)) < rate
    groups = np.repeat(np.arange(200), 5)
    gap = paired_gap(first[:, groups], second[:, groups], groups=groups)
    assert gap.interval == pytest.approx(paired_gap(first, second).interval, rel=0.01)
    assert (gap.images, gap.groups) == (1000, 200)
    for interval, values in [(wilson_interval, first[0]), (unit_interval, random.random(200))]:
        assert interval(values[groups], groups=groups) == pytest.approx(interval(values), rel=0.02)
    assert wilson_interval(first[0], groups=np.zeros(200)) == (0, 1)
    assert paired_gap(first, second, groups=np.zeros(200)).p_value == 1


def test_every_row_of_a_measurement_counts_groups_and_no_figure_moves(tmp_path):
    images, labels = bars(60)
    labels[:6] = 1 - labels[:6]
    groups = np.repeat(np.arange(60), 5)
    models = {"one": top_watcher(), "other": top_watcher()}
    arguments = (models, images[groups], labels[groups])
    options = {"translate": 1, "input_range": (0, 1), **QUIET}
    parts = {"per_class": True, "misclassified": True, "skip": "layers"}
    for measure, more in [(tfinv.evaluate, parts), (tfinv.audit, {})]:
        plain = measure(*arguments, **options, **more)
        grouped = measure(*arguments, group_by=groups, **options, **more)
        for was, row in zip(plain.figures, grouped.figures, strict=True):
            assert (row.value, row.n, was.groups) == (was.value, was.n, None)
            if not row.layer:
                assert row.groups == row.n / 5
                # Each copy gets a shift of its own, so only the untransformed ones are all alike.
                least = 1.5 if row.transform == "none" else 1
                assert row.ci_high - row.ci_low >= least * (was.ci_high - was.ci_low)
    assert "count groups, of which these images have 60" in grouped._repr_html_()
    assert "group_by=groups" in grouped.record.advice["one"].command
    grouped.save(tmp_path)
    again = tfinv.audit(*arguments, baseline=tmp_path, **options)
    assert "300 images in 60 groups" in again.record.checks[0].detail


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
@pytest.mark.parametrize(
    ("folders", "limit", "tested"),
    [
        ({"": range(200)}, None, 67),
        ({"train": range(30), "val": range(25, 50), "test": range(45, 120)}, None, 70),
        ({"train": range(30), "test": range(30, 135)}, None, 70),
        ({"train": range(30), "test": range(30, 330)}, 100, None),
        ({"train": range(60), "test": range(60, 68)}, None, 8),
    ],
    ids=["no split", "three splits", "a third of the test", "spare groups", "few test images"],
)
def test_no_group_is_on_two_sides_of_a_repair(folders, limit, tested, tmp_path):
    for name, slides in folders.items():
        write_slides(tmp_path / name, slides)
    options = {"turns": True, "group_by": SLIDE, "limit": limit, **QUIET}
    repair = tfinv.fix(top_watcher(), data=tmp_path, **options)
    count = len(slides_of(repair)["test"])
    assert count == tested if tested else len(repair.splits["test"]) == limit
    assert {row.groups for row in repair.results.figures if row.transform == "none"} == {count}
    assert f"They are in {count} groups" in repair.results._repr_html_()
    assert repair.proved == (count > 8)
    assert repair.proved or "A test on 8 groups cannot rule out" in repair.record.reasons[-1]


def test_arrays_are_repaired_with_their_groups():
    repair = tfinv.fix(top_watcher(), *bars(900), group_by=np.arange(900) // 4, turns=True, **QUIET)
    parts = [{int(name.split()[-1]) // 4 for name in names} for names in repair.splits.values()]
    assert sum(map(len, parts)) == len(set().union(*parts))
    assert (repair.proved, repair.record.groups["test"]) == (True, 75)


def test_a_run_remembers_its_groups(tmp_path, capsys):
    data = write_slides(tmp_path / "data", range(200), size=6)
    run = trained(tmp_path, data, group_by=SLIDE, validation="10%")
    said = " ".join(capsys.readouterr().err.split())
    assert "Validating on 108 images in 18 groups. Testing on 120 images in 20 groups" in said
    assert "972 images in 162 groups" in said
    with pytest.raises(InputError, match="was started with `group_by="):
        tfinv.train(out=run.path, resume=True, epochs=2, group_by=r"s\d")
    assert tfinv.train(data=data, out=run.path, resume=True, epochs=2).card.source.group_by == SLIDE

    moved = shutil.copytree(data, tmp_path / "moved")
    for source in (None, moved):
        rows = tfinv.evaluate(run, data=source, translate=0, **QUIET).rows
        assert [(row["n"], row["groups"]) for row in select(rows, transform="none")] == [(120, 20)]
    with pytest.warns(TfinvWarning, match="not proved"):
        before = slides_of(tfinv.fix(run, turns=True, **QUIET))
    assert len(before["test"] | before["validation"]) == 20

    # New images of the groups that were held out are not trained on.
    write_slides(moved, range(1, 200), size=2)
    with pytest.warns(TfinvWarning, match="has changed|not proved"):
        after = slides_of(tfinv.fix(run, data=moved, turns=True, **QUIET))
    assert after["test"] == before["test"]


def test_a_later_audit_of_a_repair_is_on_groups_that_it_never_saw(tmp_path):
    data = write_slides(tmp_path / "data", range(200))
    top_watcher().save(model := tmp_path / "mine.keras")
    out = tmp_path / "fixed"
    repair = tfinv.fix(model, data=data, turns=True, group_by=SLIDE, out=out, **QUIET)
    used = slides_of(repair)
    assert "80 images in 20 groups of the tenth" in command("audit", out).stderr
    held_out = set(tfinv.load(out).card.source.read("test").groups)
    assert len(held_out) == 20
    assert not held_out & (used["training"] | used["validation"])


def test_a_run_that_had_no_groups_is_said_to_have_seen_them(tmp_path):
    run = trained(tmp_path, write_slides(tmp_path / "data", range(200)), **QUIET)
    with pytest.warns(TfinvWarning, match="held out single images and not whole groups"):
        tfinv.evaluate(run, translate=0, group_by=SLIDE, **QUIET)
    with pytest.warns(TfinvWarning, match="did not hold out these groups|trained on some"):
        repair = tfinv.fix(run, turns=True, group_by=SLIDE, **QUIET)
    assert len(slides_of(repair)["test"]) == 67
    assert "did not hold out these groups" in repair.record.provenance


def test_too_few_groups_are_refused(tmp_path):
    data = write_slides(tmp_path / "data", range(2), size=100)
    with pytest.raises(InputError, match=r"too few groups .* for validation.*`validation=0`"):
        trained(tmp_path, data, group_by=SLIDE, validation="10%", **QUIET)
    with pytest.raises(InputError, match=r"too few groups .* for a repair"):
        tfinv.fix(top_watcher(), data=data, turns=True, group_by=SLIDE, **QUIET)
    write_slides(data, [2, 3], size=100)
    with pytest.raises(InputError, match="are of one group"):
        tfinv.fix(top_watcher(), data=data, turns=True, group_by=SLIDE, **QUIET)
