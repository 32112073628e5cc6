"""No verdict without evidence: the check before measuring, through commands and functions."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import keras
import numpy as np
import onnx
import pytest
from keras import layers
from PIL import Image
from support import command, select

import tfinv
from tfinv import InputError, TfinvWarning

pytestmark = [
    pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning"),
    pytest.mark.usefixtures("blank_figures"),
]
SHIFTS = {"translate": 1, "rotate": 0, "scale": (1, 1), "subpixel": False}
QUICK = {**SHIFTS, "flip": False, "turns": False, "verbose": False}


def colours(count=120):
    """The class is the brightest channel."""
    labels, noise = np.arange(count) % 3, np.random.default_rng(0).random((count, 8, 8, 3))
    return np.float32(0.2 * noise + 0.7 * np.eye(3)[labels][:, None, None]), labels


IMAGES, LABELS = colours()


def by_colour(batch):
    return 10 * batch.mean(axis=(1, 2)) + [1, 0, 0]


def keras_model(*front, kernel=10.0, activation=None, bias=(1, 0, 0)):
    head = layers.Dense(len(bias), activation)
    pooled = [keras.Input((8, 8, 3)), *front, layers.GlobalAveragePooling2D()]
    model = keras.Sequential([*pooled, head], name="m")
    head.set_weights([kernel * np.eye(3, len(bias)), np.array(bias)])
    return model


def audit(model, images=IMAGES, labels=LABELS, **options):
    return tfinv.audit({"m": model}, images, labels, **QUICK | options)


def cause(results):
    assert results.about["verdict"] == {"m": "none"}
    assert "export" not in results.about["advice"]["m"].get("command", "")
    return results.about["doubts"]["m"]["cause"]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (tmp_path / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * image)).save(f"photos/{label}/{index}.png")
    return "photos"


class Dividing(keras.Model):
    def __init__(self):
        super().__init__()
        self.rest = keras_model()

    def call(self, images):
        return self.rest(images / 255.0)


def with_preprocess_input():
    images = keras.Input((8, 8, 3))
    scaled = keras.applications.mobilenet_v2.preprocess_input(images)
    return keras.Model(images, keras_model()(scaled))


@pytest.mark.parametrize(
    ("make", "white"),
    [
        (lambda: keras_model(layers.Rescaling(1 / 255)), 255),
        (lambda: keras_model(layers.RandomFlip(), layers.Rescaling(1 / 127.5, -1)), 255),
        (
            lambda: keras_model(keras.Sequential([layers.Resizing(4, 4), layers.Rescaling(0.004)])),
            255,
        ),
        (lambda: keras_model(layers.Normalization(mean=[120] * 3, variance=[3600] * 3)), 255),
        (lambda: keras_model(layers.Normalization(mean=[0.5] * 3, variance=[0.06] * 3)), 1),
        (lambda: keras_model(layers.Rescaling(1, -110), kernel=0.04), 255),
        (lambda: keras_model(layers.Rescaling(1 / 4095)), 4095),
        (with_preprocess_input, 255),
        (Dividing, 255),
    ],
)
def test_the_range_is_read_from_the_model(make, white):
    model = make()
    own = model.predict_on_batch(white * IMAGES)
    np.testing.assert_allclose(tfinv.load(model).predict(255 * IMAGES), own, atol=1e-4)
    assert audit(model).about["verdict"] == {"m": "stable"}
    given = tfinv.load(model, input_range=(0, 1)).predict(IMAGES)
    np.testing.assert_allclose(given, model.predict_on_batch(IMAGES), atol=1e-4)


def test_predict_scales_small_values_for_a_layer_and_warns_of_bare_arithmetic():
    layered, bare = keras_model(layers.Rescaling(1 / 255)), with_preprocess_input()
    np.testing.assert_allclose(tfinv.load(layered).predict(IMAGES), by_colour(IMAGES), atol=1e-4)
    with pytest.warns(TfinvWarning, match=r"input_range=\(0, 255\)"):
        scores = tfinv.load(bare).predict(IMAGES)
    np.testing.assert_allclose(scores, bare.predict_on_batch(IMAGES), atol=1e-4)


def test_every_command_uses_and_prints_the_range_that_it_reads(photos):
    keras_model(layers.Rescaling(1 / 255)).save("m.keras")
    audited = command("audit", "m.keras", "--data", photos, "--json", "--limit", 60)
    assert json.loads(audited.stdout)["about"]["verdict"] == {"m": "stable"}
    exported = command("export", "m.keras", "--out", "saved")
    assert "takes pixels in 0 to 1" in exported.stderr
    files = [f"photos/{label}/{label}.png" for label in range(3)]
    own, served = (command("predict", model, *files, "--json") for model in ("m.keras", "saved"))
    for done in (own, served):
        assert [each["class_id"] for each in json.loads(done.stdout)["predictions"]] == [0, 1, 2]
    for done in (audited, exported, own):
        assert "0 to 255 (read from the model)" in done.stderr


def test_a_wrongly_fed_model_fails_every_check_and_its_next_command_works(photos):
    compiled(keras_model(kernel=10 / 255), "sparse_categorical_crossentropy").save("m.keras")
    line = ["audit", "m.keras", "--data", photos, "--limit", "90", "--no-turns"]
    done = command(*line, "--require", "ptop1<0.5", "--out", "report", exit_code=1)
    assert "m gets no verdict" in done.stdout
    assert "0 of 1 checks passed" in done.stdout
    for name in ("report.html", "summary.md"):
        text = Path("report", name).read_text("utf-8")
        assert "m gets no verdict" in text
        assert "--input-range 0 255" in text
        assert "stable" not in text
    assert ElementTree.parse("report/junit.xml").find("testsuite").get("failures") == "1"
    (following,) = (text for text in done.stdout.splitlines() if text.startswith("  tfinv "))
    again = command(*shlex.split(following)[1:])
    assert "m is stable" in again.stdout
    assert "Quarter turns" not in again.stdout

    command("evaluate", *line[1:4], "--translate", 1, "--require", "ptop1<0.5", exit_code=1)
    for refused in (
        ["fix", *line[1:4], "--out", "run"],
        ["export", "m.keras"],
        ["predict", "m.keras", photos],
    ):
        assert "--input-range 0 255" in command(*refused, exit_code=2).stderr
    command("predict", "m.keras", photos, "--input-range", 0, 1)


def brightness(count=300):
    levels = np.linspace(0.05, 0.95, count)
    return np.float32(levels[:, None, None, None] + np.zeros((8, 8, 3))), np.int64(levels > 0.5)


def test_a_model_that_is_fed_wrongly_and_still_beats_chance_gets_no_verdict():
    def three_levels(batch):  # it takes -1 to 1
        return -np.abs(batch.mean(axis=(1, 2, 3))[:, None] - [-0.8, 0.1, 0.9])

    images, _ = brightness()
    labels = three_levels(2 * images - 1).argmax(axis=1)
    results = audit(three_levels, images, labels)
    assert 0.45 < results.rows[0]["value"] < 0.7
    assert cause(results) == "wrongly fed"
    assert "input_range=(-1, 1)" in results.about["advice"]["m"]["command"]
    for stated in ((-1, 1), (0, 1)):
        results = audit(three_levels, images, labels, input_range=stated)
        assert results.about["verdict"] == {"m": "stable"}


def test_without_labels_a_model_that_sees_only_black_gets_no_verdict():
    results = audit(keras_model(kernel=10 / 255), labels=None)
    assert cause(results) == "wrongly fed"
    assert "input_range=(0, 255)" in results.about["advice"]["m"]["command"]


@pytest.mark.parametrize("seed", range(5))
def test_a_weak_model_gets_its_verdict_and_one_at_chance_does_not(seed):
    (images, labels), random = colours(500), np.random.default_rng(seed)
    guesses = random.integers(3, size=500)
    weak = np.where(random.random(500) < 0.25, labels, guesses)  # right on half
    assert audit(by_colour, images, weak).about["verdict"] == {"m": "stable"}
    assert cause(audit(by_colour, images, guesses, require="ptop1<1")) == "at chance"


@pytest.mark.parametrize("labels", [LABELS, None, 0 * LABELS])
def test_a_constant_model_passes_no_requirement_and_no_baseline(labels):
    def constant(batch):
        return np.tile([3, -1, 0], (len(batch), 1))

    sound = audit(by_colour, labels=labels)
    results = audit(constant, labels=labels, require="ptop1<0.05", baseline=sound)
    assert cause(results) in ("at chance", "constant")
    assert [check["passed"] for check in results.about["checks"]] == [False, False]
    assert results.misses("mcs>0")
    (check,) = audit(by_colour, labels=labels, baseline=results).about["checks"]
    assert not check["passed"]


@pytest.mark.parametrize("positions", [np.arange(29), np.arange(300) % 3])
def test_too_few_different_images_fail_the_checks_and_say_why(positions):
    results = audit(by_colour, IMAGES[positions], LABELS[positions], require="accuracy>0.5")
    assert cause(results) == "few images"
    (check,) = results.about["checks"]
    assert (check["passed"], "too few images" in check["detail"]) == (False, True)


def test_a_random_model_is_named_and_no_transform_is_blamed(random):
    results = audit(lambda batch: by_colour(batch) + random.normal(0, 3, (len(batch), 3)))
    assert cause(results) == "random"
    assert "Findings" not in results._repr_html_()

    def in_training_mode(batch):
        means = batch.mean(axis=(1, 2))
        return (means - means.mean(axis=0)) / (means.std(axis=0) + 1e-3)

    assert cause(audit(in_training_mode)) == "depends on the batch"


def test_outputs_in_another_order_are_noticed():
    assert cause(audit(lambda batch: by_colour(batch)[:, [1, 0, 2]])) == "classes out of order"


def compiled(model, loss):
    model.compile("sgd", loss)
    return model


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


NO_CLASSIFIERS = {
    "tagger": lambda: keras_model(activation="sigmoid", bias=(-4, -4, -4)),
    "opaque tagger": lambda: lambda batch: sigmoid(by_colour(batch) - 2),
    "logits of tags": lambda: compiled(
        keras_model(bias=(-4, -4, -4)), keras.losses.BinaryCrossentropy(True)
    ),
    "embedding": lambda: keras_model(bias=np.zeros(128)),
    "unit embedding": lambda: keras.Sequential([keras_model(), layers.UnitNormalization()]),
    "regressor": lambda: compiled(keras_model(), "mse"),
}


@pytest.mark.parametrize("kind", ["opaque tagger", "embedding", "unit embedding", "regressor"])
def test_what_is_no_classifier_is_judged_only_if_the_user_says_that_it_is_one(kind):
    model = NO_CLASSIFIERS[kind]()
    results = audit(model)
    assert cause(results) == "no classifier"
    options = results.about["doubts"]["m"]["options"]
    assert audit(model, **options).about["verdict"] == {"m": "stable"}


@pytest.mark.parametrize("kind", ["tagger", "logits of tags"])
def test_a_tagger_is_judged_by_its_tags_unless_the_user_says_that_it_picks_a_class(kind):
    model = NO_CLASSIFIERS[kind]()
    for options, main in (({}, "changed"), ({"task": "classes"}, "ptop1")):
        results = audit(model, **options)
        assert {row.metric for row in results.verdicts["m"].weakest} == {main}


def test_one_number_an_image_is_a_class_only_with_evidence():
    (images, labels), model = brightness(), keras_model(bias=(-5,))
    assert cause(audit(model, images, None)) == "no classifier"
    assert audit(model, images, labels).about["verdict"] == {"m": "stable"}
    model = compiled(model, keras.losses.BinaryCrossentropy(True))
    assert audit(model, images, None).about["verdict"] == {"m": "stable"}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_no_softmax_is_taken_of_tags_or_of_a_regression(photos):
    (tagger := NO_CLASSIFIERS["tagger"]()).save("tags.keras")
    own = tagger.predict_on_batch(np.asarray(Image.open("photos/0/0.png"), "f")[None] / 255)
    command("export", "tags.keras", "--out", "saved")
    for model in ("tags.keras", "saved"):
        done = command("predict", model, "photos/0/0.png", "--json")
        (answer,) = json.loads(done.stdout)["predictions"]
        np.testing.assert_allclose(answer["probabilities"], own[0], atol=1e-4)
    for name in ("sizes.keras", "sizes.h5"):
        compiled(keras_model(), keras.losses.MeanSquaredError()).save(name)
        assert "a regression" in command("export", name, exit_code=2).stderr


@pytest.mark.parametrize(
    "model",
    [
        lambda batch: batch.mean(axis=(0, 1, 2)),
        lambda batch: batch.mean(axis=(1, 2)).T,
        lambda batch: batch.mean(axis=(1, 2)) @ batch.mean(axis=(1, 2)).T,
    ],
)
def test_an_output_that_loses_the_batch_axis_is_refused_whatever_the_count(model):
    with pytest.raises(InputError, match="one row of class scores"):
        tfinv.load(model).predict(IMAGES[:3])


def test_a_graph_for_one_image_may_lack_the_batch_axis(tmp_path):
    graph = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 13]>
        means (float[1, 3, 8, 8] pixels) => (float[3] scores) {
            scores = ReduceMean<axes = [0, 2, 3], keepdims = 0>(pixels)
        }"""
    )
    onnx.save(graph, tmp_path / "means.onnx")
    scores = tfinv.load(tmp_path / "means.onnx").predict(IMAGES[:5])
    np.testing.assert_allclose(scores, IMAGES[:5].mean(axis=(1, 2)), atol=1e-5)


def test_uneven_classes_count_alike_and_both_accuracies_are_given():
    labels, images = np.repeat([0, 1], [950, 50]), colours(3000)[0]
    images = np.concatenate([images[0::3][:985], images[1::3][:15]])  # 35 of class 1 look like 0
    results = audit(by_colour, images, labels, limit=500)
    plain = {row["metric"]: row for row in select(results.rows, transform="none")}
    assert plain["accuracy"]["value"] == pytest.approx(0.65)
    assert (
        plain["accuracy"]["ci_high"] - plain["accuracy"]["ci_low"] > 0.12
    )  # 50 images tell little
    assert plain["accuracy_by_image"]["value"] == pytest.approx(0.965)
    assert results.about["verdict"] == {"m": "stable"}
    assert all(figure in results._repr_html_() for figure in ("65.0%", "96.5%"))

    def blind_to_the_rare(batch):
        return by_colour(batch) - [0, 6.5, 0] * (batch[:, 0, 0, 1:2] > 0.74)

    checks = audit(blind_to_the_rare, images, labels, baseline=results).about["checks"]
    assert not all(check["passed"] for check in checks)


def test_a_mirror_that_is_named_beside_a_baseline_is_judged():
    def lopsided(batch):
        return (
            by_colour(batch)
            + [0, 50, 0] * (batch[:, 4, :4].sum((1, 2)) < batch[:, 4, 4:].sum((1, 2)))[:, None]
        )

    images = IMAGES.copy()
    images[:, :, :4] += 0.1
    options = {"verbose": False, "translate": 0, "rotate": 0, "scale": (1, 1), "turns": False}
    baseline = tfinv.audit(by_colour, images, LABELS, **options)
    for named, regressions in (({}, []), ({"flip": True}, ["Mirror"])):
        results = tfinv.audit(lopsided, images, LABELS, baseline=baseline, verbose=False, **named)
        failed = [check["name"] for check in results.about["checks"] if not check["passed"]]
        assert sorted({name.split("(")[1].strip() for name in failed}) == regressions


def test_every_warning_reaches_the_report(photos):
    Path("photos/0/broken.png").write_text("no image")
    with pytest.warns(TfinvWarning, match="Skipped 1"):
        results = tfinv.audit(
            by_colour, data=photos, image_size=(8, 8), skip_bad_files=True, **QUICK
        )
    assert "Skipped 1 of 121 files" in results._repr_html_()


def test_a_broken_model_does_not_choose_the_images_of_a_sound_one():
    def shaky_on_green(batch):
        return by_colour(batch) - [0, 7, 0] * (batch[:, 0, 0, 1:2] < 0.5)

    def always_red(batch):
        return np.tile([3, -1, 0], (len(batch), 1))

    options = {"translate": 1, "edge": "zeros", "skip": "all", "verbose": False}
    results = tfinv.evaluate({"a": shaky_on_green, "b": always_red}, IMAGES, LABELS, **options)
    assert results.about["verdict"] == {"a": "fragile", "b": "none"}


def test_chance_follows_the_outputs_that_the_images_do_not_show():
    def of_forty(batch):
        scores = np.full((len(batch), 40), -5.0)
        scores[:, :3] = by_colour(batch)
        scores[:, 30] = 60 * (batch.mean(axis=(1, 2, 3)) > np.median(IMAGES.mean(axis=(1, 2, 3))))
        return scores

    shown = LABELS < 2
    results = audit(of_forty, IMAGES[shown], LABELS[shown], input_range=(0, 1))
    assert results.rows[0]["value"] == pytest.approx(0.5, abs=0.06)
    assert results.about["verdict"]["m"] != "none"
    assert cause(audit(by_colour, labels=0 * LABELS)) == "at chance"


def test_logits_of_64_classes_are_no_embedding():
    labels, noise = np.arange(128) % 64, np.random.default_rng(0).random((128, 8, 8))
    images = 0.1 * noise + 0.9 * np.eye(64)[labels].reshape(-1, 8, 8)
    results = audit(lambda batch: 9 * batch.reshape(-1, 64), images, labels)
    assert results.about["verdict"] == {"m": "fragile"}


def test_a_stored_baseline_that_was_noted_to_be_at_chance_passes_nothing(tmp_path):
    audit(by_colour).save(tmp_path)
    stored = json.loads((tmp_path / "results.json").read_text())
    stored["format"] = 1
    del stored["about"]["verdict"], stored["about"]["doubts"]
    for notes, passes in (([], True), (["The accuracy of m, 33.3%, is at or near chance"], False)):
        stored["about"]["notes"] = notes
        (tmp_path / "results.json").write_text(json.dumps(stored))
        checks = audit(by_colour, baseline=tmp_path).about["checks"]
        assert {check["passed"] for check in checks} == {passes}


def test_a_common_class_does_not_hide_a_fragile_rare_one():
    def shaky_on_green(batch):
        return by_colour(batch) - [0, 7, 0] * (batch[:, 0, 0, 1:2] < 0.5)

    labels, images = np.repeat([0, 1], [970, 30]), colours(3000)[0]
    images = np.concatenate([images[0::3][:970], images[1::3][:30]])
    results = audit(shaky_on_green, images, labels, edge="zeros")
    changed = results.arrays["translate.ptop1@1/m"][0]
    (row,) = select(results.rows, transform="translate", metric="ptop1")
    assert changed.mean() < 0.05 < row["value"] == pytest.approx(changed[-30:].mean() / 2)
    assert results.about["verdict"] == {"m": "fragile"}
    options = {"translate": 1, "edge": "zeros", "skip": "all", "verbose": False}
    advice = tfinv.evaluate({"m": shaky_on_green}, images, labels, **options).about["advice"]["m"]
    assert advice["command"].startswith("tfinv.audit(")
