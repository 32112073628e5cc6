"""`tfinv fix`, on tiny models and on a clock that counts forward passes and not seconds."""

import json
import signal

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import assert_close, exact_symmetries, select, turned
from typer.testing import CliRunner

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.cli import app
from tfinv.graph.copying import sublayers
from tfinv.layers import AveragedMoves, Recenter
from tfinv.loading.adapters.wrapped import Wrapper
from tfinv.repair.proof import Proof
from tfinv.repair.remedies import REMEDIES, averaging, tuning, views
from tfinv.repair.remedies.remedy import Remedy, Stage
from tfinv.training.fine_tuning import blended
from tfinv.training.loop.stopping import ByClock
from tfinv.training.loop.trainer import Trainer

SIDE = 12
pytestmark = pytest.mark.usefixtures("counted_time", "blank_figures")
QUIET = {"verbose": False}


def bars(count=400):
    """Class 0 is a bright bar at the top, and class 1 a dim one. The rest is a grey noise."""
    random, labels = np.random.default_rng(0), np.arange(count) % 2
    images = random.uniform(0.1, 0.2, (count, SIDE, SIDE, 1))
    images[:, 1:3, 2:-2] = np.where(labels, 0.6, 1)[:, None, None, None]
    return images.astype("float32"), labels


def blots(count=400):
    """Class 0 is a bright blot in the middle of a black image, and class 1 a dim one."""
    labels, images = np.arange(count) % 2, np.zeros((count, SIDE, SIDE, 1), "float32")
    levels = np.where(labels, 0.6, 1) - np.linspace(0, 0.05, count)  # so that none is a copy
    images[:, 5:7, 5:7] = levels[:, None, None, None]
    return images, labels


def looking_at(rows, columns, classes=2):
    """Returns a model that is right only while the object is in this region."""
    region = np.zeros((SIDE, SIDE))
    region[rows, columns] = 1
    kernel = np.zeros((SIDE**2, classes))
    kernel[:, 0] = 20 * region.ravel() / region.sum()
    model = keras.Sequential(
        [keras.Input((SIDE, SIDE, 1)), keras.layers.Flatten(), keras.layers.Dense(classes)],
        name="mine",
    )
    model.set_weights([kernel, np.array([-16, 0, -50][:classes])])
    return model


def top_watcher(classes=2):
    return looking_at(np.s_[1:3], np.s_[2:-2], classes)


def middle_watcher():
    return looking_at(np.s_[5:7], np.s_[5:7])


def figure(repair, model, transform, metric):
    (row,) = select(repair.results.rows, model=model, transform=transform, metric=metric)
    return row


def outcomes(repair):
    return {a["words"]: a["lost_because"] for a in repair.results.about["repair"]["attempts"]}


def as_folder(root, images, labels):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = root / ["bright", "dim <b>"][label] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(np.round(255 * image[..., 0]))).save(path)
    return root


def test_the_command_writes_a_run_that_gives_the_answers_of_its_report(tmp_path):
    (images, labels), file, out = bars(), tmp_path / "mine.keras", tmp_path / "fixed"
    data = as_folder(tmp_path / "photos", images, labels)
    top_watcher().save(file)
    untouched = file.read_bytes()
    arguments = ["fix", str(file), "--data", str(data), "--turns", "--out", str(out)]
    done = CliRunner().invoke(app, [*arguments, "--require", "turns.worst_accuracy>0.99"])
    assert done.exit_code == 0, done.output
    assert "The repair of mine by canonicalisation is proved." in " ".join(done.stdout.split())
    assert file.read_bytes() == untouched

    results, split = tfinv.Results.load(out), json.loads((out / "split.json").read_text())
    parts = [set(split[part]) for part in ("training", "validation", "test")]
    assert (list(map(len, parts)), len(set.union(*parts))) == ([192, 48, 133], 373)
    worst = {row["model"]: row["value"] for row in select(results.rows, metric="worst_accuracy")}
    assert worst == pytest.approx({"original": 67 / 133, "repaired": 1})
    (gain,) = select(results.rows, metric="worst_accuracy_difference")
    assert (gain["value"], gain["differs"], gain["against"]) == (
        pytest.approx(66 / 133),
        True,
        "original",
    )
    page = (out / "report.html").read_text()
    assert page.count("Now: bright ✓") == 6
    assert "dim &lt;b&gt;" in page
    assert "neither shifts nor sizes are asked for" in page

    # Without `data`, an audit takes a tenth that the repair was neither trained nor chosen on.
    (again,) = select(tfinv.audit(out, **QUIET).rows, transform="turns", metric="ptop1")
    assert (again["value"], again["n"]) == (0, 40)
    served = tf.saved_model.load(str(tfinv.export(out, tmp_path / "saved")))
    answers = served.signatures["serving_default"](images=np.rot90(images, axes=(1, 2)).copy())
    assert answers["class_id"].numpy().tolist() == labels.tolist()

    refused = CliRunner().invoke(app, arguments)
    assert (refused.exit_code, "--overwrite" in refused.stderr) == (2, True)
    with pytest.raises(InputError, match="holds the model to repair"):
        tfinv.fix(out, out=out, overwrite=True)
    with pytest.raises(InputError, match="holds a repaired model"):
        tfinv.train(out=out, resume=True)


def test_a_function_is_repaired_by_its_views_without_labels_and_cannot_be_saved(tmp_path):
    model, (images, labels) = top_watcher(), bars()

    def function(batch):
        return model(batch).numpy()

    repair = tfinv.fix(function, images, turns=True, **QUIET)
    assert (repair.remedies, repair.model, repair.proved) == (("views",), None, True)
    turned = np.rot90(images, 3, axes=(1, 2))
    assert tfinv.load(repair).predict(turned).argmax(axis=1).tolist() == labels.tolist()
    with pytest.raises(InputError, match="no Keras model"):
        tfinv.export(repair, tmp_path / "saved")
    with pytest.raises(InputError, match="cannot be saved"):
        tfinv.fix(function, images, turns=True, out=tmp_path / "run", **QUIET)
    assert not list(tmp_path.iterdir())


def test_an_object_on_black_is_centred_and_nothing_else_is_tried_once_no_prediction_changes():
    repair = tfinv.fix(middle_watcher(), *blots(), translate=3, **QUIET)
    assert repair.remedies == ("recenter",)
    assert figure(repair, "repaired", "translate", "ptop1_difference")["differs"]
    assert figure(repair, "repaired", "translate", "ptop1")["value"] == 0
    assert not any("fine-tuning" in words.lower() for words in outcomes(repair))


def test_centring_gives_objects_the_size_that_the_model_knows():
    images, labels = blots()
    images[:, 4:8, 4:8] = images[:, 5:6, 5:6]
    model = looking_at(np.s_[4:8], np.s_[4:8])
    model.layers[-1].bias.assign([-12.5, 0])  # resampling dims the blot's rim
    repair = tfinv.fix(model, images, labels, scale=(0.5, 1), remedy="recenter", **QUIET)
    (layer,) = (layer for layer in sublayers(repair.model) if isinstance(layer, Recenter))
    assert layer.radius == pytest.approx(np.sqrt(2 * 4**2 / 12), abs=0.01)


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
@pytest.mark.parametrize("has_labels", [True, False])
def test_fine_tuning_helps_within_the_time_and_leaves_the_original_alone(has_labels, counted_time):
    model, (images, labels) = top_watcher(), bars()
    model.layers[-1].trainable = False
    weights = model.get_weights()
    options = {"translate": 2, "edge": "replicate", "learning_rate": 0.1, "minutes": 8}
    repair = tfinv.fix(model, images, labels if has_labels else None, **options, **QUIET)
    assert repair.remedies == ("fine-tune",)
    assert figure(repair, "repaired", "translate", "ptop1_difference")["ci_high"] < 0
    assert 0.9 * 480 < counted_time[0] <= 480
    np.testing.assert_array_equal(model.get_weights()[0], weights[0])


def test_no_remedy_sees_a_validation_or_a_test_image(monkeypatch):
    (images, labels), seen = bars(), set()
    images[:, -1, -1, 0] = np.arange(400) / 2000  # each image's own mark
    batches = tuning.batches

    def spy(data, *arguments):
        seen.update(np.round(data.images[:, -1, -1, 0] * 2000).astype(int).tolist())
        return batches(data, *arguments)

    monkeypatch.setattr(tuning, "batches", spy)
    with pytest.warns(TfinvWarning, match="not proved"):
        repair = tfinv.fix(top_watcher(), images, labels, translate=2, minutes=1, **QUIET)
    assert {f"image {n}" for n in seen} == set(repair.splits["training"])
    assert not set(repair.splits["training"]) & {
        *repair.splits["validation"],
        *repair.splits["test"],
    }


def test_labels_of_some_classes_do_not_teach(monkeypatch):
    taught = []

    def spy(model, context, seconds):
        taught.append(context.targets.values)
        return model

    monkeypatch.setattr(tuning, "tuned", spy)
    with pytest.warns(TfinvWarning, match="show only 2 of the model's 3 classes"):
        tfinv.fix(top_watcher(classes=3), *bars(), translate=2, **QUIET)
    assert not taught  # no weight changes unless the user asks
    with pytest.warns(TfinvWarning, match="not proved"):
        tfinv.fix(top_watcher(classes=3), *bars(), translate=2, remedy="fine-tune", **QUIET)
    assert taught[0].max() < 0.99  # the original's probabilities, which are never quite sure


def test_if_nothing_helps_no_model_is_written_and_the_command_exits_with_1(tmp_path):
    """The class is where the bar lies, so any model that ignores turns loses accuracy."""
    (images, labels), out = bars(), tmp_path / "fixed"
    images[1::2] = np.rot90(images[::2], axes=(1, 2))
    np.savez(tmp_path / "data.npz", images=images, labels=labels)
    top_watcher().save(tmp_path / "mine.keras")
    arguments = ["fix", str(tmp_path / "mine.keras"), "--data", str(tmp_path / "data.npz")]
    arguments += ["--turns", "--remedy", "views", "--remedy", "mean-of-views", "--out", str(out)]
    done = CliRunner().invoke(app, [*arguments, "--json"])
    assert done.exit_code == 1, done.output
    attempts = json.loads(done.stdout)["about"]["repair"]["attempts"]
    assert len(attempts) == 3
    assert all("more than --max-accuracy-loss 1%" in each["lost_because"] for each in attempts)
    assert "no model was made" in (out / "report.html").read_text()
    assert not {"model.keras", "run.json"} & {path.name for path in out.iterdir()}
    allowed = CliRunner().invoke(app, [*arguments, "--max-accuracy-loss", "100%"])
    assert (allowed.exit_code, (out / "model.keras").exists()) == (0, True)


def assert_invariant(model, images, mirrors=True):
    expected = model.predict(images)
    for quarters, flip in exact_symmetries(mirrors):
        assert_close(model.predict(turned(images, quarters, flip)), expected)


@pytest.mark.parametrize(
    ("max_cost", "costs"), [(8, {8, 1}), (4, {4, 1}), (1.5, {1})], ids=["all", "default", "low"]
)
def test_mirrors_and_quarter_turns_fit_within_any_cost(max_cost, costs):
    images, labels = bars()
    images[:, 6, :3] = 0.5  # so that a mirror image is not upright too
    repair = tfinv.fix(top_watcher(), images, labels, turns=True, flip=True, max_cost=max_cost)
    judged = [each for each in repair.record.attempts if each.cost]
    assert {round(each.cost) for each in judged} == costs
    assert {each.flips for each in judged} == {0}
    assert (repair.proved, round(repair.record.kept.cost)) == (True, 1)  # as safe, and cheaper
    assert_invariant(repair, images[:20])


@pytest.mark.parametrize(("max_cost", "cost"), [(4, 4), (3, 2), (8, 8)])
def test_without_an_upright_it_takes_the_mean_of_the_views_that_it_can_afford(max_cost, cost):
    """The class is the brightness of noise, of which the model sees one corner."""
    labels = np.arange(400) % 2
    noise = np.random.default_rng(0).uniform(-0.12, 0.12, (400, SIDE, SIDE, 1))
    images = (np.where(labels, 0.77, 0.83)[:, None, None, None] + noise).astype("float32")
    options = {"turns": True, "flip": True, "max_cost": max_cost, **QUIET}
    repair = tfinv.fix(looking_at(np.s_[:2], np.s_[2:4]), images, labels, **options)
    kept = repair.record.kept
    assert (kept.words, round(kept.cost, 1)) == ("Test-time augmentation (no upright found)", cost)
    assert_invariant(repair, images[:20])


def test_a_model_of_any_size_judges_thumbnails_itself(monkeypatch):
    monkeypatch.setattr(views, "_SIDE_FOR_THE_MODEL", 4)
    monkeypatch.setattr(
        views, "_seconds", lambda model, canvases: model.score(canvases).size * canvases.size
    )
    layers = [keras.layers.Conv2D(2, (2, 3)), keras.layers.GlobalMaxPooling2D()]
    model = keras.Sequential([keras.Input((SIDE, SIDE, 1)), *layers])
    model.set_weights(
        [np.array([[7.0, 0]] * 3 + [[0, 0]] * 3).reshape(2, 3, 1, 2), np.array([-17.0, 0])]
    )
    images, labels = bars()
    repair = tfinv.fix(model, images, labels, turns=True, max_cost=2, **QUIET)
    kept = repair.record.kept
    assert (repair.proved, kept.worst_cost) == (True, pytest.approx(4 + 4 / 9))
    assert 1 + 4 / 9 <= kept.cost <= 2
    assert repair.model.input_shape == model.input_shape
    assert_invariant(repair, images[:20], mirrors=False)


def stripes(count=1500):
    """The class is the brightness of columns, which the model sees only one of."""
    random, labels = np.random.default_rng(0), np.arange(count) % 2
    levels = np.where(labels, 0.72, 0.88)[:, None] + random.uniform(-0.11, 0.11, (count, SIDE))
    return np.broadcast_to(levels[:, None, :, None], (count, SIDE, SIDE, 1)).astype("f"), labels


def test_images_of_some_classes_are_averaged_where_the_model_is_unsure(tmp_path):
    (images, labels), model = stripes(), looking_at(np.s_[:], np.s_[6:7], classes=3)
    repair = tfinv.fix(model, images, labels, translate=2, out=tmp_path, **QUIET)
    kept = repair.record.kept
    assert (repair.remedies, repair.proved) == (("average",), True)
    (layer,) = (each for each in sublayers(repair.model) if isinstance(each, AveragedMoves))
    assert 1 < kept.cost < kept.worst_cost == 1 + len(layer.moves)
    assert (
        f"on average, and {kept.worst_cost:g} times at worst"
        in (tmp_path / "report.html").read_text()
    )
    logits = model.predict_on_batch(images)
    is_sure = np.abs(logits[:, 0]) > layer.margin
    assert 0.2 < is_sure.mean() < 0.99
    assert_close(repair.model.predict_on_batch(images)[is_sure], logits[is_sure])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("noise_of_zooms", "keeps_them"), [(1, True), (2.5, False)])
def test_averaging_leaves_its_usual_zooms_only_on_clear_evidence(noise_of_zooms, keeps_them, seed):
    random = np.random.default_rng(seed)
    truth = random.normal(size=(150 if keeps_them else 1500, 5))

    def answers(noise):
        odds = np.exp(truth + 0.5 * noise * random.normal(size=(3, *truth.shape)))
        return odds / odds.sum(axis=-1, keepdims=True)

    zooms = tuple((0, zoom, 0, 0) for zoom in (0.8, 0.9, 1.1, 1.2))
    shifts = [tuple((0, 1, right, down) for right in (-2, -1, 1, 2)) for down in (0, 1)]
    noises = {zooms: noise_of_zooms, **dict.fromkeys(shifts, 1)}
    sums = {moves: sum(answers(noise) for _ in moves) for moves, noise in noises.items()}
    choice = averaging._Trial(answers(1), sums).best_within(3)
    assert (choice.moves == zooms) == keeps_them


def test_a_path_in_place_of_the_images_is_sent_to_data():
    with pytest.raises(InputError, match="Pass `data='photos'`"):
        tfinv.fix(top_watcher(), "photos")


def test_the_mean_of_views_keeps_the_level_of_the_logits():
    (images, labels), model = stripes(), looking_at(np.s_[:], np.s_[6:7])
    repair = tfinv.fix(model, images, labels, flip=True, remedy="mean-of-views", **QUIET)
    symmetric = (images + images[:, :, ::-1]) / 2
    assert repair.remedies == ("mean-of-views",)
    assert_close(repair.model.predict_on_batch(symmetric), model.predict_on_batch(symmetric), 1e-4)


def test_averaging_around_the_views_keeps_them_exact():
    (images, labels), model = stripes(), looking_at(np.s_[:], np.s_[6:7], classes=3)
    repair = tfinv.fix(model, images, labels, translate=2, flip=True, max_cost=6, **QUIET)
    assert repair.remedies == ("mean-of-views", "average")
    assert repair.record.kept.cost <= 6
    assert_close(repair.predict(images[:50, :, ::-1]), repair.predict(images[:50]), 1e-4)


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
def test_a_model_that_training_mends_is_kept_without_averaging(monkeypatch, tmp_path):
    wider = looking_at(np.s_[:], np.s_[6:8]).get_weights()
    monkeypatch.setattr(tuning, "tuned", lambda model, *_: model.with_weights(wider))
    model, data = looking_at(np.s_[:], np.s_[6:7]), stripes(3000)
    repair = tfinv.fix(model, *data, translate=2, out=tmp_path, **QUIET)
    other = next(each for each in repair.record.attempts if each.file)
    assert (repair.remedies, other.lost_because) == (
        ("fine-tune",),
        "training does well at a lower cost",
    )
    assert other.flips < repair.record.kept.flips
    assert any(
        isinstance(each, AveragedMoves)
        for each in sublayers(tfinv.load(tmp_path / other.file).model)
    )
    both = tfinv.fix(model, *data, translate=2, remedy=["fine-tune", "average"], **QUIET)
    assert both.remedies == ("fine-tune", "average")
    assert not both.card.is_resizing_assumed  # it has learned the pixels that it was shown


def test_a_blend_lies_between_the_two_models():
    start, end = (
        tfinv.load(model).fitted_to(bars()[0], "bars")
        for model in (top_watcher(), middle_watcher())
    )
    (kernel, _), (first, _), (last, _) = (
        each.model.get_weights() for each in (blended(start, end, 0.25), start, end)
    )
    np.testing.assert_allclose(kernel, 0.75 * first + 0.25 * last, atol=1e-6)


def test_strides_are_tried_blurred_and_plain_for_the_same_time():
    model = keras.Sequential(
        [
            keras.Input((SIDE, SIDE, 1)),
            keras.layers.MaxPooling2D(1, strides=2),
            keras.layers.GlobalMaxPooling2D(),
            keras.layers.Dense(2),
        ]
    )
    model.set_weights([np.array([[8.0, 0]]), np.array([-4.0, 0])])
    images = np.full((400, SIDE, SIDE, 1), 0.2, "float32")
    images[:, 0, 0, 0] = np.linspace(0.15, 0.2, 400)  # so that none is a copy
    images[::2, 6, 6] = 1  # a stride of 2 sees this pixel only at even shifts
    options = {"translate": 1, "learning_rate": 1, "minutes": 12, "edge": "replicate"}
    repair = tfinv.fix(model, images, np.arange(400) % 2, **options, **QUIET)
    assert repair.remedies == ("antialias", "fine-tune")
    plain, blurred = (words for words in list(outcomes(repair))[:2])
    assert plain.split("(")[1] == blurred.split("(")[1]
    assert figure(repair, "repaired", "translate", "ptop1")["value"] == 0


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
@pytest.mark.parametrize(
    ("columns", "winner"), [(np.s_[6:8], "Fine-tuning"), (np.s_[5:8], "Slowing, then fine-tuning")]
)
def test_a_slower_start_is_trained_on_only_if_it_clearly_wins_its_trial(
    columns, winner, monkeypatch
):
    class Slowing(Remedy):
        name = words = "slowing"
        stage, needs_training = Stage.WEIGHTS, True

        def obstacle(self, traits):
            return None

        def cost(self, traits):
            return 2

        def apply(self, model, context, seconds):
            return model

    learned = (looking_at(np.s_[:], each).get_weights() for each in (np.s_[6:8], columns, columns))
    monkeypatch.setattr(tuning, "tuned", lambda model, *_: model.with_weights(next(learned)))
    monkeypatch.setitem(REMEDIES, "slowing", Slowing())
    model = looking_at(np.s_[:], np.s_[6:7])
    repair = tfinv.fix(model, *stripes(3000), translate=2, remedy="slowing", **QUIET)
    tried = [each.words.split(" (")[0] for each in repair.record.attempts]
    assert tried == ["Fine-tuning", "Slowing, then fine-tuning", winner]


def test_ctrl_c_keeps_the_best_so_far_and_a_second_skips_its_test(monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tuning, "_share_of_the_rate", interrupt)
    monkeypatch.setattr(Proof, "of", interrupt)
    options = {"translate": 3, "rotate": 40, "out": tmp_path / "run", **QUIET}
    images, labels = blots()
    images[:, 5:7, 5:7] = np.linspace(0.7, 0.9, 400)[::-1, None, None, None]
    labels = (np.arange(400) >= 200).astype(int)
    with pytest.warns(TfinvWarning, match="not proved. Ctrl-C left it untested"):
        repair = tfinv.fix(middle_watcher(), images, labels, **options)
    about = tfinv.Results.load(tmp_path / "run").about
    assert (about["repair"]["was_interrupted"], about["partial"]) == (True, True)
    assert repair.remedies[0] == "recenter"
    np.testing.assert_array_equal(tfinv.load(repair.path).predict(images), repair.predict(images))


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
def test_ctrl_c_within_a_step_keeps_what_was_learned_and_the_step_is_traced_once(monkeypatch):
    steps, traces = [], []
    count_step, call = ByClock.count_step, Trainer.call

    def counted(rule):
        steps.append(count_step(rule))
        if len(steps) == 40:
            signal.raise_signal(signal.SIGINT)

    def traced(trainer, images, training=False):
        traces.append(training)
        return call(trainer, images, training)

    monkeypatch.setattr(ByClock, "count_step", counted)
    monkeypatch.setattr(Trainer, "call", traced)
    monkeypatch.setattr(tuning, "_LEAST_STEPS_AN_EPOCH", 15)
    options = {"translate": 2, "edge": "replicate", "learning_rate": 0.1, "minutes": 8}
    repair = tfinv.fix(top_watcher(), *bars(), **options, **QUIET)
    assert (len(steps), traces.count(True)) == (40, 1)
    assert (repair.remedies, repair.record.was_interrupted) == (("fine-tune",), True)
    assert figure(repair, "repaired", "translate", "ptop1_difference")["value"] < 0


def test_a_rate_that_diverges_is_named_as_the_reason():
    options = {"translate": 2, "learning_rate": 100, "remedy": "fine-tune", **QUIET}
    unbounded = keras.Sequential([top_watcher(), keras.layers.ActivityRegularization(l2=1e38)])
    with pytest.warns(TfinvWarning, match="not proved"):
        repair = tfinv.fix(unbounded, *bars(), **options)
    assert outcomes(repair) == {"Fine-tuning": "it diverged, and needs a lower `learning_rate`"}


@pytest.mark.parametrize("stage", Stage)
def test_a_new_remedy_of_any_stage_is_one_class_in_the_table(stage, monkeypatch):
    class Brightest(Remedy):
        """Fills the image with its brightest pixel, wherever the bar lies."""

        name = "brightest"
        words = "the brightest pixel"

        def obstacle(self, traits):
            return None if traits.asks_for("turns") else "no quarter turns are asked for"

        def cost(self, traits):
            return 1.5

        def apply(self, model, context, seconds):
            layers = [keras.layers.MaxPooling2D(SIDE), keras.layers.UpSampling2D(SIDE)]
            return model.wrap(Wrapper("brightest", front=keras.Sequential(layers)))

    Brightest.stage = stage
    monkeypatch.setitem(REMEDIES, "brightest", Brightest())
    repair = tfinv.fix(top_watcher(), *bars(), turns=True, remedy="brightest", **QUIET)
    assert (repair.remedies, repair.proved) == (("brightest",), True)
    assert (repair.record.kept.flips, repair.record.kept.cost) == (0, 1.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"remedy": "finetune"}, "Did you mean 'fine-tune'"),
        ({"rotate": 0}, "nothing to repair"),
        ({"translate": 2, "edge": "crop"}, "cannot use"),
        ({"max_accuracy_loss": "much"}, "must be a number from 0 to 100"),
        ({"turns": True, "require": "rotate.ptop1<0.1"}, "will not be measured"),
        ({"translate": 2, "remedy": "recenter"}, "do not show one object"),
        ({"joint": (9, 99), "minutes": 1}, r"too short .* `minutes=3\d` or more"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused_with_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        tfinv.fix(top_watcher(), *bars(), **options, **QUIET)


def test_a_folder_of_other_files_is_not_written_to(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds files and is no run"):
        tfinv.fix(top_watcher(), *bars(), out=tmp_path, overwrite=True)
