import json

import keras
import numpy as np
import pytest
from support import TINY, array, assert_close
from training.tiny_runs import history, interrupt_in_epoch, train, weights

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection
from tfinv.layers import MarginLoss
from tfinv.progress import SILENT
from tfinv.runs.run import Run
from tfinv.training.checkpoint import Checkpoint
from tfinv.training.fit import Fitting
from tfinv.training.loop.devices import choose_devices
from tfinv.training.loop.trainer import Objective, make_trainer
from tfinv.training.starting_point import Start


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("preset", ["mlp", "capsnet"])
def test_a_run_learns_and_records_what_later_commands_need(trained, preset):
    run = trained(preset)
    assert run.outcome.test_accuracy > 0.5
    assert Run.read(run.path) == run
    record = json.loads((run.path / "run.json").read_text())
    assert (record["format"], record["preset"], record["finished"]) == (3, preset, True)
    canvas = {key: record["preprocessing"][key] for key in ("image_size", "channels", "pad")}
    assert canvas == {"image_size": [28, 28], "channels": 1, "pad": 2}
    assert record["versions"]["keras"] == keras.__version__
    assert [row["epoch"] for row in history(run)] == [1, 2]

    test = Dataset.parse("digits").read("test", Selection(limit=300))
    canvases = np.pad(test.images / 255, [(0,), (2,), (2,), (0,)])
    scores = keras.saving.load_model(run.path / "model.keras").predict_on_batch(canvases)
    assert np.mean(scores.argmax(axis=1) == test.labels) == run.outcome.test_accuracy


@pytest.mark.parametrize(
    "changes",
    [
        {"preset": "cnn-gti", "options": {"batch_norm": True}, "translate": "10%", "rotate": 20},
        {"recipe": "mouton", "extend": 0, "decay_every": 1, "scale": (0.8, 1.2), "translate": 2},
        {"options": {"dropout": 0.3}, "devices": 2, "precision": "mixed_float16"},
        {
            "schedule": "cosine",
            "class_weights": "balanced",
            "label_smoothing": 0.1,
            "options": {"batch_norm": True, "dropout": 0.3},
            "validation": 10,
            "patience": 3,
        },
    ],
    ids=["dropout and fresh warps", "mouton", "two devices at half precision", "later options"],
)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, monkeypatch, changes):
    unbroken = train(tmp_path / "unbroken", epochs=2, **changes)
    with interrupt_in_epoch(monkeypatch, 2):
        train(tmp_path / "broken", epochs=2, **changes)
    with pytest.raises(InputError, match=r"has not finished training.*--resume"):
        tfinv.load(tmp_path / "broken")
    resumed = tfinv.train(out=tmp_path / "broken", resume=True, verbose=False)
    assert np.array_equal(weights(resumed), weights(unbroken))
    assert [row["loss"] for row in history(resumed)] == [row["loss"] for row in history(unbroken)]


def test_a_finished_run_trains_further_when_asked_and_another_seed_differs(tmp_path, trained):
    arguments = {"limit": 300, "learning_rate": 3e-3, "pad": 2}
    train(tmp_path, **arguments)
    longer = tfinv.train(out=tmp_path, resume=True, epochs=2, verbose=False)
    assert np.array_equal(weights(longer), weights(trained("mlp")))
    assert not np.array_equal(weights(longer), weights(trained("mlp", seed=1)))


def test_a_run_is_never_replaced_unasked_or_by_a_failure(tmp_path, monkeypatch):
    train(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"holds a finished run.*`overwrite=True`"):
        train(tmp_path)
    with pytest.raises(InputError, match="started with `seed=0`, not `seed=1`"):
        train(tmp_path, resume=True, seed=1)
    with pytest.raises(InputError, match=r"started with .*'units': .32,.*, not .*'units': .8,"):
        train(tmp_path, resume=True, options={"units": 8})
    with pytest.raises(InputError, match="at least 16x16"):
        train(tmp_path, "cnn-gti", overwrite=True, image_size=(8, 8))
    with interrupt_in_epoch(monkeypatch, 1):
        train(tmp_path, overwrite=True, seed=1)
    assert train(tmp_path, resume=True).finished
    assert contents(tmp_path) == before

    assert train(tmp_path, overwrite=True, seed=1).settings.seed == 1
    assert contents(tmp_path).keys() == before.keys()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "model.keras").write_text("mine")
    with pytest.raises(InputError, match="holds files and is no run"):
        train(tmp_path, overwrite=True)


def test_resuming_refuses_changed_data_and_a_damaged_checkpoint(tmp_path, random):
    data, out = tmp_path / "data.npz", tmp_path / "run"
    np.savez(data, images=random.random((30, 5, 5)), labels=np.arange(30) % 2)
    train(out, data=data)
    np.savez(data, images=random.random((30, 5, 5)), labels=np.arange(30) % 2)
    with pytest.raises(InputError, match="has changed since"):
        train(out, data=data, resume=True, epochs=2)
    (out / "checkpoint.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"checkpoint\.npz is damaged"):
        train(out, data=data, resume=True, epochs=2)


def test_the_best_validation_epoch_is_kept_and_training_extends(tmp_path, monkeypatch):
    accuracies = iter([0.2, 0.9, 0.4])
    monkeypatch.setattr(Fitting, "_validate", lambda *_: (1.0, next(accuracies)))
    best = train(tmp_path / "best", validation=10, epochs=2, extend=15, max_epochs=3)
    monkeypatch.undo()
    assert (best.outcome.epochs, best.outcome.kept_epoch) == (3, 2)
    second = train(tmp_path / "second", validation=10, epochs=2, keep="last")
    assert np.array_equal(weights(best), weights(second))


@pytest.mark.parametrize(("draw", "distinct"), [("once", 8), ("epoch", 16)])
def test_warps_are_drawn_once_an_image_or_afresh_each_epoch(tmp_path, draw, distinct):
    one_image = Dataset.parse("digits").read("train", Selection(limit=60)).take(np.zeros(8, int))
    run = train(tmp_path, translate=5, rotate=90, draw=draw)
    start = Start(tfinv.load(run).model, run.output)
    fitting = Fitting(run, start, one_image, None, choose_devices(1), SILENT)
    seen = np.concatenate([batch for epoch in (1, 2) for batch, _ in fitting.epoch_batches(epoch)])
    assert len(np.unique(seen, axis=0)) == distinct


def test_the_rate_decays(tmp_path):
    frozen = train(tmp_path / "frozen", epochs=2, decay=0.001)
    assert [row["learning_rate"] for row in history(frozen)] == [5e-4, 5e-7]
    assert 0 < np.abs(weights(frozen) - weights(train(tmp_path / "one"))).max() < 3 * 5e-7 * 2


def test_a_capsnet_adds_the_reconstruction_of_the_true_class_to_its_margin_loss(random):
    model = tfinv.models.build("capsnet", (18, 18, 1), 3, **TINY["capsnet"])
    trainer = make_trainer(model, Objective("lengths"), "float32", choose_devices(1))
    images, labels = random.random((4, 18, 18, 1), "float32"), np.array([0, 1, 2, 0])
    capsules = trainer(images)
    masked = (array(capsules) * np.eye(3)[labels][..., None]).reshape(4, -1)
    squared_error = (array(model.layers[-1].decoder(masked)) - images.reshape(4, -1)) ** 2
    expected = float(MarginLoss()(labels, model(images))) + 0.0005 * squared_error.sum() / 4
    assert float(trainer.compute_loss(images, labels, capsules)) == pytest.approx(expected, 1e-5)


def test_two_devices_train_as_one_does(tmp_path):
    one, two = (train(tmp_path / str(n), "capsnet", devices=n, pad=0) for n in (1, 2))
    assert two.outcome.device == "2 logical CPU devices"
    assert history(two)[0]["loss"] == pytest.approx(history(one)[0]["loss"], 1e-4)
    assert_close(weights(two), weights(one), 1e-4)


def test_a_last_batch_smaller_than_the_device_count_is_filled(tmp_path):
    run = train(tmp_path, "cnn-blurpool", devices=2, limit=21)
    assert np.isfinite(weights(run)).all()
    with pytest.raises(InputError, match="more than the 2 CPU device"):
        train(tmp_path, devices=4, overwrite=True)


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_computes_in_half_and_saves_in_float32(tmp_path, precision):
    model = tfinv.models.build("stn", (12, 12, 1), **TINY["stn"])
    copy = make_trainer(model, Objective("logits"), precision, choose_devices(1)).classifier
    inner = copy.get_layer("transformer").localization.layers[1]
    assert inner.dtype_policy.name == copy.layers[2].dtype_policy.name == precision

    half, full = train(tmp_path / "half", precision=precision), train(tmp_path / "full")
    assert {layer.dtype_policy.name for layer in tfinv.load(half).model.layers} == {"float32"}
    assert history(half)[0]["loss"] == pytest.approx(history(full)[0]["loss"], 0.02)
    assert not np.array_equal(weights(half), weights(full))


def test_a_transformer_that_leaves_the_image_is_reported(tmp_path):
    with pytest.warns(TfinvWarning, match=r"has left the image.*lower `learning_rate`"):
        train(tmp_path, "stn", learning_rate=5)


def test_divergence_is_reported_and_leaves_nothing(tmp_path):
    deep = {"units": (32,) * 16}
    with pytest.raises(InputError, match=r"diverged in epoch 1.*lower `learning_rate`"):
        train(tmp_path / "run", options=deep, learning_rate=100)
    assert not list(tmp_path.iterdir())


def test_some_classes_train_and_evaluate_without_a_flag_repeated(tmp_path, monkeypatch, random):
    labels = np.arange(90) % 3
    images = (labels[:, None, None, None] == np.arange(3)) * random.uniform(0.9, 1, (90, 7, 9, 1))
    np.savez(tmp_path / "colours.npz", images=images, labels=np.array(["r", "g", "b"])[labels])
    monkeypatch.chdir(tmp_path)
    run = train("run", data="colours.npz", classes="r,b", pad=0, epochs=3, learning_rate=0.01)
    monkeypatch.chdir(tmp_path / "run")
    assert tfinv.load(".").class_names == ("r", "b")
    (row,) = tfinv.evaluate(".", translate=0, verbose=False).rows
    assert (row["value"], row["n"]) == (1, run.outcome.test_images)


def test_a_keras_file_is_fine_tuned_from_its_weights(tmp_path, trained):
    start = trained("mlp")
    tuned = train(tmp_path / "a", start.path / "model.keras", learning_rate=1e-6)
    assert tuned.preprocessing == start.preprocessing
    assert 0 < np.abs(weights(tuned) - weights(start)).max() < 1e-5
    assert len(Checkpoint.load(tuned.path / "checkpoint.npz").history) == 1
    with pytest.raises(InputError, match=r"10 outputs for other classes than the 3 of"):
        train(tmp_path / "b", trained("capsnet"), classes="0,1,2")


def test_a_softmax_model_of_the_users_own_is_fine_tuned_on_its_probabilities(tmp_path):
    layers = [keras.Input((32, 32, 1)), keras.layers.Flatten(), keras.layers.Dense(10, "softmax")]
    keras.Sequential(layers).save(tmp_path / "own.keras")
    with pytest.raises(InputError, match="Pass `pad=2`"):
        train(tmp_path / "run", tmp_path / "own.keras")
    run = train(tmp_path / "run", tmp_path / "own.keras", pad=2, epochs=5, learning_rate=0.02)
    assert run.output == "probabilities"
    assert history(run)[-1]["loss"] < 1  # read as logits, probabilities could not get below 1.46


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"flip": True}, [[[1, 2], [3, 4]], [[2, 1], [4, 3]]]),
        ({"turns": True}, [np.rot90([[1, 2], [3, 4]], turns) for turns in range(4)]),
        (
            {"translate": 1, "edge": "circular"},
            [np.roll([[1, 2], [3, 4]], shift, (0, 1)) for shift in np.ndindex(2, 2)],
        ),
    ],
)
def test_training_sees_just_the_views_that_were_asked_for(options, expected, tmp_path, monkeypatch):
    seen = views_in_training(np.array([[1, 2], [3, 4]]) / 4, tmp_path, monkeypatch, **options)
    assert np.array_equal(np.unique(seen * 4, axis=0), np.unique(expected, axis=0))
    record = json.loads((tmp_path / "run.json").read_text())
    assert (record["format"], record["recipe"] | options) == (3, record["recipe"])


def test_training_crops_and_blends_as_measuring_does(tmp_path, monkeypatch):
    ramp = np.tile(np.linspace(0.5, 1, 6), (6, 1))
    seen = views_in_training(ramp, tmp_path, monkeypatch, translate=1, subpixel=True, edge="crop")
    assert seen.min() > 0.499  # no pixel is made up
    assert len(np.unique(seen[:, 3, 3].round(5))) > 30  # and the shifts are no whole pixels


def views_in_training(image, folder, monkeypatch, **options):
    seen, epoch_batches = [], Fitting.epoch_batches

    def recorded(fitting, epoch):
        seen.extend(canvases for canvases, _ in epoch_batches(fitting, epoch))
        return epoch_batches(fitting, epoch)

    monkeypatch.setattr(Fitting, "epoch_batches", recorded)
    data = folder.with_name(f"{folder.name}.npz")
    images, labels = np.tile(image, (54, 1, 1)), np.arange(54) % 2
    np.savez(data, x_train=images, y_train=labels, x_test=images[:2] / 2, y_test=labels[:2])
    tiny = {"options": {"units": ()}, "pad": 0, "epochs": 1, "verbose": False}
    tfinv.train("mlp", data, out=folder, **tiny, **options)
    return np.concatenate(seen)[..., 0]
