"""Early stopping, weighted losses, TensorBoard and Keras callbacks."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from training.tiny_runs import history, interrupt_in_epoch, train, weights

import tfinv
from tfinv.training.fit import Fitting
from tfinv.training.loop.trainer import Objective


def logged(run, tag):
    (file,) = (run.path / "tensorboard").iterdir()
    records = tf.data.TFRecordDataset(str(file)).as_numpy_iterator()
    events = map(tf.compat.v1.Event.FromString, records)
    return [(e.step, v.simple_value) for e in events for v in e.summary.value if v.tag == tag]


def test_a_resumed_run_stops_early_and_logs_each_epoch_once(tmp_path, monkeypatch):
    accuracies = iter([0.5, 0.25, 0.5])
    monkeypatch.setattr(Fitting, "_validate", lambda *_: (1.0, next(accuracies)))
    with interrupt_in_epoch(monkeypatch, 3):
        train(tmp_path, epochs=9, validation=10, patience=2, tensorboard=True)
    run = tfinv.train(out=tmp_path, resume=True, verbose=False)
    assert (run.outcome.epochs, run.outcome.kept_epoch) == (3, 1)
    assert logged(run, "val_accuracy") == [(1, 0.5), (2, 0.25), (3, 0.5)]


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_the_loss_weighs_classes_and_smooths_labels(smoothing):
    probabilities, labels = np.array([[0.8, 0.2], [0.4, 0.6]], "float32"), np.array([0, 1])
    targets = np.eye(2) * (1 - smoothing) + smoothing / 2
    expected = np.mean([3, 0.5] * -(targets * np.log(probabilities)).sum(axis=1))
    for output, scores in (("probabilities", probabilities), ("logits", np.log(probabilities))):
        loss = Objective(output, [3, 0.5], smoothing)(labels, scores)
        assert float(loss) == pytest.approx(expected, 1e-5)


def test_a_heavy_class_wins_where_the_images_say_nothing(tmp_path):
    data = np.random.default_rng(0).uniform(0.99, 1, (66, 2, 2)), np.arange(66) % 4 // 3
    run = train(tmp_path, data=data, pad=0, class_weights="1=30", learning_rate=0.1, epochs=2)
    assert tfinv.load(run).predict(data[0][:1]).argmax() == 1


def test_callbacks_see_one_fit_of_the_runs_model_and_resume_exactly(tmp_path, monkeypatch):
    def callbacks():
        def after_epoch(epoch, logs):
            logs["mine"] = epoch
            if epoch == 0:
                own.model.optimizer.learning_rate = 0.25 / 128
            own.model.stop_training = epoch == 2

        own = keras.callbacks.LambdaCallback(on_epoch_end=after_epoch)
        return [own, keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")]

    unbroken = train(tmp_path / "unbroken", epochs=9, callbacks=callbacks())
    assert [row["mine"] for row in history(unbroken)] == [0, 1, 2]
    rates = [row["learning_rate"] for row in history(unbroken)]
    assert rates == pytest.approx([5e-4, 0.25 / 128, 0.25 / 128], 1e-5)
    assert np.array_equal(weights(tmp_path / "3.keras"), weights(unbroken))

    with interrupt_in_epoch(monkeypatch, 2):
        train(tmp_path / "broken", epochs=9, callbacks=callbacks())
    resumed = train(tmp_path / "broken", epochs=9, resume=True, callbacks=callbacks())
    assert np.array_equal(weights(resumed), weights(unbroken))


def test_keras_own_early_stopping_decides_the_kept_epoch(tmp_path):
    stop = keras.callbacks.EarlyStopping("loss", mode="max", patience=1, restore_best_weights=True)
    save = keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")
    run = train(tmp_path / "run", epochs=9, callbacks=[stop, save])
    assert (run.outcome.epochs, run.outcome.kept_epoch) == (2, 1)
    assert np.array_equal(weights(run), weights(tmp_path / "1.keras"))
