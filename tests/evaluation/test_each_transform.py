"""Each kind of transform, and the worst case, against models whose answer is known exactly."""

import numpy as np
import pytest
from hand_built import SAMPLING_ERROR, dots, watcher
from hypothesis import given
from hypothesis import strategies as st
from support import select

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.evaluation.measures.worst_case import GridSearch
from tfinv.transforms.steps import curve
from tfinv.transforms.table import TRANSFORMS

pytestmark = pytest.mark.filterwarnings("ignore:.*near chance")


def measure(model, images, **options):
    models = model if isinstance(model, dict) else {"m": model}
    options = {"skip": "map gallery layers", **options}
    return tfinv.evaluate(
        models, images, np.zeros(len(images), int), protocol="mouton", verbose=False, **options
    )


def end(results, transform, metric, model="m"):
    return select(results.rows, transform=transform, metric=metric, model=model)[-1]


def right_if(test):
    """Returns a model that is right where `test(right, down)` holds of a centred dot's move."""

    def model(batch):
        ink = batch[..., 0] / np.maximum(batch.sum(axis=(1, 2), keepdims=True)[..., 0], 1e-9)
        down, right = np.einsum("bij,kij->kb", ink, np.mgrid[-10:11, -10:11]).round(4)
        return np.where(test(right, down)[:, None], [1, -1], [-1, 1])

    return model


def test_sub_pixel_shifts_are_bilinear_and_uniform_to_half_a_pixel():
    model = right_if(lambda right, down: (right < 0.25) & (down > -0.1))
    results = measure(model, dots(10, 10), subpixel=True)
    row = end(results, "subpixel", "ptop1")
    assert (row["range"], row["interpolation"]) == (0.5, "bilinear")
    assert row["value"] == pytest.approx(1 - 0.75 * 0.6, abs=SAMPLING_ERROR)
    within = right_if(lambda right, down: np.maximum(abs(right), abs(down)) <= 0.5)
    results = measure(within, dots(10, 10, count=50), subpixel=True)
    assert end(results, "subpixel", "worst_accuracy")["value"] == 1


def test_the_worst_case_tries_the_corners_first():
    search = GridSearch.along(curve(TRANSFORMS["translate"], 1)[-1], 3)
    assert [np.abs(point["translate"]).sum() for point in search.points] == [2] * 4 + [1] * 4


def test_every_image_is_flipped_from_left_to_right():
    models = {"left": watcher(np.s_[:, :10]), "top": watcher(np.s_[:10])}
    results = measure(models, dots(3, 3), flip=True)
    assert [end(results, "flip", "ptop1", name)["value"] for name in models] == [1, 0]
    assert [end(results, "flip", "worst_accuracy", name)["value"] for name in models] == [0, 1]
    # Two random views, of which either may be the image itself, agree half of the time.
    agreement = end(results, "flip", "consistency", "left")["value"]
    assert agreement == pytest.approx(0.5, abs=SAMPLING_ERROR)


def test_quarter_turns_are_one_two_or_three():
    models = {"corner": watcher(np.s_[:10, :10]), "top": watcher(np.s_[:10])}
    results = measure(models, dots(3, 3), turns=True)
    changes = [end(results, "turns", "ptop1", name)["value"] for name in models]
    assert changes == [1, pytest.approx(2 / 3, abs=SAMPLING_ERROR)]
    with pytest.warns(TfinvWarning, match="4x6, so a quarter turn also cuts"):
        measure(lambda x: x[:, 0, :2, 0] * 0 + [1, 0], np.ones((2, 4, 6)), turns=True)


def test_shear_leans_upright_lines_and_keeps_rows():
    # The top of an upright line, 10 px above the centre, moves right by 10 tan(angle).
    models = {"m": watcher(np.s_[0, :13]), "row": watcher(np.s_[0])}
    results = measure(models, dots(slice(None), 10), shear=30)
    expected = (30 - np.degrees(np.arctan(0.25))) / 60
    assert end(results, "shear", "ptop1")["value"] == pytest.approx(expected, abs=SAMPLING_ERROR)
    assert end(results, "shear", "worst_accuracy", "row")["value"] == 1


def test_a_share_is_of_each_side_of_the_canvas():
    seen = set()

    def recorder(batch):
        seen.update(map(tuple, np.argwhere(batch[..., 0])[:, 1:] - (10, 20)))
        return np.tile([1, -1], (len(batch), 1))

    images = np.zeros((500, 20, 40))
    images[:, 10, 20] = 1
    assert end(measure(recorder, images, translate="10%"), "translate", "ptop1")["range"] == 4
    assert seen == {(down, right) for down in range(-2, 3) for right in range(-4, 5)}


def test_a_mix_takes_in_every_kind_and_leaves_the_first_three_as_they_were():
    model, images = watcher(np.s_[:, :10]), dots(10, 3)
    mixed = end(measure(model, images, flip=True, translate=1, mixed=True), "mixed", "ptop1")
    assert mixed["value"] == pytest.approx(0.5, abs=SAMPLING_ERROR)
    with_flips, without = (
        end(
            measure(watcher(np.s_[10]), dots(10, 10), translate=2, mixed=True, flip=x),
            "mixed",
            "mcs",
        )
        for x in (True, False)
    )
    assert with_flips == without


def test_a_model_that_is_right_only_at_even_shifts_has_no_worst_case():
    model = right_if(lambda right, down: (right % 2 == 0) & (down % 2 == 0))
    results = measure(model, dots(10, 10, count=20), translate=8)
    assert end(results, "translate", "worst_accuracy")["value"] == 0


@given(st.integers(1, 64), st.integers(2, 9))
def test_no_stride_divides_every_shift_of_the_grid(largest, points):
    shifts = TRANSFORMS["translate"].grid(largest, points).astype(int)
    assert np.gcd.reduce(shifts[:, 0]) == np.gcd.reduce(shifts[:, 1]) == 1
    assert (shifts.min(), shifts.max()) == (-largest, largest)


@pytest.mark.parametrize("largest", [60, 90, 180])
def test_no_symmetry_holds_every_angle_of_the_grid(largest):
    angles = TRANSFORMS["rotate"].grid(largest, 5)
    assert all((angles % (360 / order)).round(6).any() for order in range(2, 33))
    assert (angles[0], angles[-1]) == (-largest, largest)


def test_the_worst_case_counts_every_draw():
    off_the_grid = right_if(lambda right, down: right != 2)
    results = measure(off_the_grid, dots(10, 10, count=200), translate=8)
    accuracies = [row["value"] for row in select(results.rows, metric="accuracy")]
    assert 0 < end(results, "translate", "worst_accuracy")["value"] < min(accuracies)


def test_the_joint_worst_case_finds_what_neither_transform_does_alone():
    # The lowest ink, 7 px above the centre, goes under 4 px right at 30 degrees, and 2 by a shift.
    models = {"m": watcher(np.s_[:, :15]), "wide": watcher(np.s_[:])}
    results = measure(models, dots(slice(2, 4), 10, count=5), translate=2, rotate=30, joint=(5, 31))
    searches = ("translate", "rotate", "joint")
    assert [end(results, name, "worst_accuracy")["value"] for name in searches] == [1, 1, 0]
    row = end(results, "joint", "worst_accuracy", "wide")
    assert (row["value"], row["grid"]) == (1, "25 shifts to 2 px at each of 31 angles to 30°")


def test_an_image_leaves_each_models_search_at_its_first_failure():
    passes = {"fragile": 0, "steady": 0}

    def counted(name, model):
        def scores(batch):
            passes[name] += len(batch)
            return model(batch)

        return scores

    regions = {"fragile": np.s_[9:12, 9:12], "steady": np.s_[:]}
    models = {name: counted(name, watcher(region)) for name, region in regions.items()}
    images = dots(slice(9, 12), slice(9, 12), count=10)
    measure(models, images, translate=4, rotate=1, joint=(5, 31), skip="all")
    assert passes["steady"] - passes["fragile"] >= 10 * (5 * 5 * 31 - 2)
    assert passes["fragile"] < 100


def test_a_joint_search_has_engstroms_ranges_and_needs_labels():
    results = measure(watcher(np.s_[:]), dots(10, 10, count=2), joint=(3, 3), skip="all")
    assert end(results, "joint", "worst_accuracy")["grid"].endswith(
        "2 px at each of 3 angles to 30°"
    )
    with pytest.raises(InputError, match="`joint` needs labels"):
        tfinv.evaluate(watcher(np.s_[:]), dots(10, 10, count=2), joint=(3, 3))


def test_a_report_words_every_kind(tmp_path):
    options = {"subpixel": True, "shear": 20, "flip": True, "turns": True, "joint": (2, 2)}
    results = measure(watcher(np.s_[3, 3]), dots(3, 3, count=20), skip=(), mixed=True, **options)
    page = results.save(tmp_path).read_text("utf-8")
    for words in ("Shift to 0.5 px", "Shear to 20°", "mirrored left", "together"):
        assert words in page
