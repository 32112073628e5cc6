import numpy as np
import pytest

from tfinv import InputError
from tfinv.models import PRESETS
from tfinv.runs.recipe import Recipe, make_recipe


def history(length, best_train=1, best_validation=1):
    return [
        {"epoch": n, "accuracy": n >= best_train, "val_accuracy": n >= best_validation}
        for n in range(1, length + 1)
    ]


def test_the_papers_recipes():
    mouton = make_recipe("mouton", PRESETS["mlp"], {})
    assert (mouton.epochs, mouton.draw, mouton.keep, mouton.extend) == (100, "once", "best", 15)
    rates = [mouton.rate_at(epoch) for epoch in (1, 10, 11, 21)]
    assert rates == pytest.approx([5e-4, 5e-4, 5e-4 * 0.95, 5e-4 * 0.95**2])
    assert [mouton.validation_count(size) for size in (60_000, 50_000, 15_000)] == [
        5000,
        5000,
        1500,
    ]
    assert make_recipe("mouton", PRESETS["cnn-cifar"], {}).epochs == 200

    gti = make_recipe("gti", PRESETS["capsnet"], {"epochs": 3})
    assert (gti.epochs, gti.draw, gti.keep, gti.validation_count(60_000)) == (3, "epoch", "last", 0)
    assert gti.rate_at(3) == pytest.approx(1e-3 * 0.81)


@pytest.mark.parametrize(
    ("so_far", "planned"),
    [
        (history(99, best_train=99), 100),
        (history(100, best_train=90, best_validation=90), 100),
        (history(100, best_train=91), 115),
        (history(100, best_validation=100), 115),
        (history(115, best_train=95), 115),
        (history(115, best_train=95, best_validation=110), 120),
        (history(120, best_train=95, best_validation=110), 120),
    ],
)
def test_training_extends_while_accuracy_rises_up_to_the_cap(so_far, planned):
    assert Recipe(epochs=100, extend=15, max_epochs=120).planned_epochs(so_far) == planned


def test_a_cosine_warms_up_for_a_tenth_and_falls_to_nothing():
    recipe = Recipe(epochs=10, learning_rate=1, schedule="cosine")
    rates = np.array([recipe.rate_at(e, step, 100) for e in range(1, 11) for step in range(100)])
    assert rates[[49, 100, 549, 999]] == pytest.approx([0.5, 1, 0.5, 0], abs=0.01)
    assert (np.diff(rates[100:]) < 0).all()
    assert rates.min() > 0


def test_patience_counts_from_the_best_validation_epoch():
    recipe = Recipe(epochs=20, validation=5, patience=3)
    assert [recipe.planned_epochs(history(n, best_validation=4)) for n in (0, 6, 7)] == [20, 20, 7]


def test_class_weights_are_balanced_or_named():
    def weights(given):
        return Recipe(class_weights=given).weights_of(["1", "a=b", "c"], [30, 10, 0])

    assert weights("balanced")[:2] == pytest.approx([2 / 3, 2])
    assert weights("a=b=3, 1=0.5") == weights({1: 0.5, "a=b": 3}) == [0.5, 3, 1]
    with pytest.raises(InputError, match="Unknown class in `class_weights` 'd'"):
        weights("d=2")


def test_the_first_best_epoch_is_kept():
    assert Recipe(validation="10%").kept_epoch(history(9, best_validation=4)) == 4
    assert Recipe(validation="10%", keep="last").kept_epoch(history(9, best_validation=4)) == 9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epochs": 0}, "`epochs` must be a whole number of at least 1"),
        ({"learning_rate": -1}, "`learning_rate` must be"),
        ({"validation": 0.1}, "a share such as 10%"),
        ({"keep": "best"}, "needs a validation set"),
        ({"precision": "half"}, "Choose from: float32, mixed_float16"),
        ({"patience": 2}, "needs a validation set"),
        ({"schedule": "cosine", "extend": 5}, "needs a fixed length"),
        ({"freeze": 0.5}, "a share from 0% to 100%"),
        ({"freeze": "101%"}, "a share from 0% to 100%"),
        ({"class_weights": "2,1"}, "such as cat=2"),
        ({"class_weights": "a=1,a=2"}, "such as cat=2"),
        ({"class_weights": {"a": -1}}, "`class_weights` must be a number"),
        ({"devices": 3}, "multiple of 3"),
        ({"max_epochs": 5}, "`max_epochs` must be a whole number of at least 10"),
    ],
)
def test_bad_recipes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        Recipe.of(changes)
