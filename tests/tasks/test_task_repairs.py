"""`fix` repairs tags, embeddings and masks, in their own formats, and only measures boxes."""

import re

import keras
import numpy as np
import pytest
from keras import layers
from scenes import detect, scenes
from typer.testing import CliRunner

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.cli import app
from tfinv.repair.class_losses import ClassLosses, Part
from tfinv.repair.decision import RepairEvidence, decide
from tfinv.results.paired import Gap
from tfinv.results.repair_words import repair_words
from tfinv.tasks.table import task_of
from tfinv.tasks.task import Frame
from tfinv.training.loop.distillation import Distillation

pytestmark = pytest.mark.usefixtures("counted_time", "blank_figures")

SIDE = 32
VIEWS = {"flip": True, "turns": True, "verbose": False}
NAMES = ["background", "red", "green"]


def true_masks(images):
    return (images[..., 0] + 2 * images[..., 1]).astype(int)


def lopsided(activation="softmax", channels=slice(None)):
    """Returns a segmenter that also looks one pixel to the right."""
    kernel = np.zeros((3, 3, 3, 3), "float32")
    kernel[1, 1:, 0, 1] = kernel[1, 1:, 1, 2] = 7.3, 6.1
    kernel, bias = kernel[..., channels], np.array([0, -5, -5])[channels]
    convolution = layers.Conv2D(len(bias), 3, padding="same", activation=activation)
    model = keras.Sequential([keras.Input((None, None, 3)), convolution], name="mine")
    model.set_weights([kernel, bias])
    return model


def tagger():
    """Tells if the red and the green object are large. The left half counts for more."""
    images = keras.Input((SIDE, SIDE, 3))
    weights = np.full((SIDE, SIDE, 1), 0.95, "float32")
    weights[:, : SIDE // 2] = 1.05
    sums = keras.ops.sum(images[..., :2] * weights, axis=(1, 2))
    return keras.Model(images, keras.ops.sigmoid(sums - 25.5), name="mine")


def assert_turns_with_the_image(predict, axes=(1, 2), images=None):
    images = scenes(2, SIDE, seed=1) if images is None else images
    plain = predict(images)
    for turns in range(4):
        for step in (1, -1):
            found = predict(np.rot90(images[:, :, ::step], turns, (1, 2)).copy())
            mirrored = np.flip(plain, axes[1]) if step < 0 else plain
            np.testing.assert_array_equal(found, np.rot90(mirrored, turns, axes))


def test_a_segmenter_comes_back_exact_under_the_eight_views(tmp_path):
    images, out = scenes(30, SIDE), tmp_path / "fixed"
    model = lopsided("sigmoid", np.s_[1:2])
    options = {"threshold": 0.6, "class_names": ["red"], **VIEWS}
    repair = tfinv.fix(model, images, images[..., 0].astype(int), out=out, **options)
    assert (repair.proved, repair.remedies) == (True, ("mean-of-views",))
    assert repair.record.images["test"] == 10
    assert [each.after for each in repair.record.classes] == [1, 1]

    saved = keras.saving.load_model(out / "model.keras")
    assert saved.output_shape == model.output_shape
    assert_turns_with_the_image(saved.predict_on_batch, images=images[:2, 3:])  # of any shape
    assert tfinv.load(out).frame.threshold == 0.6
    assert tfinv.load(out, threshold=0.3).frame.threshold == 0.3
    assert tfinv.load(out).class_names == ("background", "red")
    page = (out / "report.html").read_text("utf-8")
    assert "Changed pixels" in page
    assert "Overlap with the labels was" in page
    assert not any(word in page for word in ("Prediction changes", "Accuracy", "tfinv export"))

    np.savez(data := tmp_path / "data.npz", images=images[:10])
    done = CliRunner().invoke(app, ["audit", str(out), "--data", str(data)])
    assert done.exit_code == 0, done.output
    assert "masks of sigmoids" in done.output


def test_without_labels_a_departure_from_the_original_counts_as_a_loss():
    images = scenes(30, SIDE)
    with pytest.warns(TfinvWarning, match="Give labels, or a higher `max_accuracy_loss`"):
        refused = tfinv.fix(lopsided(), images, **VIEWS)
    assert not refused.remedies
    (advice,) = refused.results.record.advice.values()
    limit = re.search(r"max_accuracy_loss=.(\d+%)", advice.words)[1]
    assert tfinv.fix(lopsided(), images, max_accuracy_loss=limit, **VIEWS).record.proved
    repair = tfinv.fix(lopsided(), images, max_accuracy_loss="20%", max_cost=4, **VIEWS)
    assert "mean IoU of" in repair.record.agreement
    assert repair.record.kept.cost == 4
    assert repair.record.outcomes["turns"] == "better; stable"


@pytest.mark.parametrize("batch", ["any", 1])
def test_an_onnx_segmenter_keeps_its_layout_and_its_other_outputs(tmp_path, batch):
    onnx, onnxruntime = map(pytest.importorskip, ("onnx", "onnxruntime"))
    pytest.importorskip("tf2onnx")
    make, (kernel, bias) = onnx.helper, lopsided().get_weights()
    weights = {"kernel": kernel.transpose(3, 2, 0, 1), "bias": bias}
    graph = make.make_graph(
        [
            make.make_node("Conv", ["pixels", *weights], ["logits"], pads=[1] * 4),
            make.make_node("ArgMax", ["logits"], ["mask"], axis=1, keepdims=0),
        ],
        "mine",
        [make.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, [batch, 3, "h", "w"])],
        [
            make.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [batch, 3, "h", "w"]),
            make.make_tensor_value_info("mask", onnx.TensorProto.INT64, [batch, "h", "w"]),
        ],
        [onnx.numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    file, out, images = tmp_path / "mine.onnx", tmp_path / "fixed", scenes(30, SIDE)
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8), file)
    repair = tfinv.fix(file, images, true_masks(images), task="masks", out=out, **VIEWS)
    assert repair.proved

    session = onnxruntime.InferenceSession(out / "model.onnx")

    def run(images):
        return session.run(None, {"pixels": images.transpose(0, 3, 1, 2)})

    larger = scenes(1, 40, seed=1)[:, 1:]
    assert_turns_with_the_image(lambda images: run(images)[0], (2, 3), larger)
    logits, mask = run(larger)
    assert (logits.min() < 0, mask.dtype) == (True, np.int64)
    np.testing.assert_array_equal(mask, true_masks(larger))


def test_a_saved_model_of_bare_classes_is_repaired_by_a_vote(tmp_path):
    tf = pytest.importorskip("tensorflow")
    network, images = lopsided(), scenes(30, SIDE)
    model = keras.Model(network.inputs[0], keras.ops.argmax(network.outputs[0], axis=-1))
    model.export(file := tmp_path / "mine", verbose=False)
    repair = tfinv.fix(
        file, images, true_masks(images), class_names=NAMES, out=tmp_path / "fixed", **VIEWS
    )
    assert repair.proved
    loaded = tf.saved_model.load(str(tmp_path / "fixed" / "saved_model"))
    assert_turns_with_the_image(lambda images: loaded.serve(images).numpy())
    np.testing.assert_array_equal(loaded.serve(images), true_masks(images))


def test_tags_keep_their_sigmoids():
    images = scenes(400, SIDE)
    model = tagger()
    tags = images[..., :2].sum(axis=(1, 2)) > 25.5
    repair = tfinv.fix(model, images, tags, task="tags", flip=True, verbose=False)
    assert (repair.proved, repair.remedies) == (True, ("mean-of-views",))
    both = [model.predict_on_batch(each) for each in (images[:4], images[:4, :, ::-1])]
    np.testing.assert_allclose(repair.model(images[:4]), np.mean(both, axis=0), atol=1e-6)
    with pytest.raises(InputError, match="it rests on class scores, and the model gives tags"):
        tfinv.fix(model, images, task="tags", remedy="views", flip=True, verbose=False)


def test_an_embedding_keeps_its_length_and_the_report_speaks_of_the_index():
    images = keras.Input((SIDE, SIDE, 3))
    rows = layers.Flatten()(keras.ops.mean(images, axis=2))
    left = layers.Flatten()(keras.ops.mean(images[:, :, :8], axis=2)) * 0.3
    vectors = layers.UnitNormalization()(layers.Concatenate()([rows, left]))
    model, data = keras.Model(images, vectors), scenes(300, SIDE)
    repair = tfinv.fix(model, data, flip=True, max_accuracy_loss="20%", verbose=False)
    assert (repair.proved, repair.class_names) == (True, None)
    np.testing.assert_allclose(np.linalg.norm(repair.model(data[:4]), axis=1), 1, atol=1e-5)
    assert "Rebuild any index" in repair.record.agreement


def test_a_collapsed_or_a_shuffled_embedding_agrees_with_nothing():
    task, random = task_of("embedding"), np.random.default_rng(0)
    vectors = random.normal(size=(600, 16))
    truth = task.decode(vectors)
    assert task.quality(3 * vectors, truth)["quality"].all()
    assert not task.quality(np.ones_like(vectors), truth)["quality"].any()
    assert task.quality(1 + 0.01 * vectors, truth)["quality"].mean() < 0.01
    # Each still finds its own, in which it has dimensions to itself, but its neighbours are others.
    own = np.eye(600) * 30
    earlier, later = (np.hstack([each, own]) for each in (vectors, random.permutation(vectors)))
    assert task.quality(later, task.decode(earlier))["quality"].mean() < 0.2


def test_fine_tuning_teaches_a_segmenter_what_the_original_gave_plain_images(monkeypatch):
    monkeypatch.setattr("tfinv.repair.remedies.tuning._MOST_VISITS", 15)
    images, model = scenes(45, SIDE), lopsided(None)
    options = {"brightness": 0.7, "learning_rate": 0.1, "max_accuracy_loss": "5%", "minutes": 30}
    repair = tfinv.fix(model, images, task="masks", remedy="fine-tune", verbose=False, **options)
    assert (repair.proved, repair.remedies) == (True, ("fine-tune",))
    dim = repair.predict(0.5 * images).argmax(axis=3) != repair.predict(images).argmax(axis=3)
    was = model.predict_on_batch(0.5 * images).argmax(3) != model.predict_on_batch(images).argmax(3)
    assert dim.mean() < was.mean() / 2


@pytest.mark.parametrize("activation", ["sigmoid", None])
def test_fine_tuning_teaches_a_tagger_too(monkeypatch, activation):
    monkeypatch.setattr("tfinv.repair.remedies.tuning._MOST_VISITS", 15)
    tags = np.random.default_rng(0).random((300, 2)) < 0.5
    images = scenes(300, 16) * np.pad(tags, [(0, 0), (0, 1)])[:, None, None]
    images[..., 2] = np.random.default_rng(0).random(images.shape[:3]) / 10
    head = [layers.GlobalMaxPool2D(), layers.Dense(2, activation)]
    model = keras.Sequential([keras.Input((16, 16, 3)), *head])
    model.set_weights([10 * np.eye(3, 2), np.full(2, -7)])
    options = {"brightness": 0.6, "learning_rate": 0.1, "minutes": 30, "input_range": (0, 1)}
    repair = tfinv.fix(model, images, task="tags", verbose=False, **options)
    assert (repair.proved, repair.remedies) == (True, ("fine-tune",))
    assert repair.record.agreement.endswith("100.0% keep the original's tags.")


@pytest.mark.parametrize(("side", "pixels"), [(16, 4), (8, 2), (12, 4)])
def test_a_teachers_mask_moves_with_the_image_and_counts_only_in_the_frame(side, pixels):
    """The masks are at full size, at a stride of 2, and short of a border."""
    teaching = Distillation(task_of("mask_logits", Frame((16, 16))))
    masks = np.random.default_rng(0).normal(size=(1, side, side, 3)).astype("float32")
    targets = teaching.targets(masks, {"translate": np.array([[4.0, 0.0]])})
    np.testing.assert_allclose(targets[:, :, pixels:, :3], masks[:, :, :-pixels], atol=1e-6)
    assert targets[0, :, :, 3].mean(axis=0).tolist() == [0] * pixels + [1] * (side - pixels)
    right, wrong_outside, wrong_inside = (targets[..., :3].copy() for _ in range(3))
    wrong_outside[:, :, :pixels, 0] = wrong_inside[:, :, -1, 0] = 9
    losses = [float(teaching(targets, each)) for each in (right, wrong_outside, wrong_inside)]
    assert losses[0] == losses[1] < losses[2]


def test_a_gain_within_the_floor_is_not_proved():
    gain, none = Gap(-0.02, 0.001, 9, 10), Gap(0, 0.001, 9, 10)
    facts = {"fewest_images": 8, "words": repair_words("masks", True)}
    assert decide(RepairEvidence(10, gain, 0.05, none, beyond_the_floor=gain, **facts), 1).proved
    blur = decide(RepairEvidence(10, gain, 0.05, none, beyond_the_floor=none, **facts), 1)
    assert "only in what interpolation alone changes" in blur.reasons[0]


def test_an_erased_class_is_found_though_its_stray_pixels_go_too():
    task = task_of("mask_logits", Frame((20, 20), class_names=tuple(NAMES)))
    truth = np.zeros((40, 20, 20), np.int16)
    truth[:, :8], truth[:10, 12:, 12:] = 1, 2
    before = truth.copy()
    before[10:, -1, -1] = 2
    parts = Part.all_of(task, *(task.quality(each, truth) for each in (before, truth % 2)))
    data = tfinv.data.image_set.ImageSet(np.zeros((40, 1, 1, 1)), None, (), "")
    fault = ClassLosses.of_parts(parts, data, True, repair_words("masks", True)).fault(1)
    assert fault.startswith("loses 95.5 points of overlap on the class green,")


def test_boxes_are_only_measured():
    with pytest.raises(InputError, match="detect gives boxes, which are only measured"):
        tfinv.fix(detect, scenes(), verbose=False)


def test_a_pytorch_segmenter_is_tuned_and_wrapped_in_its_own_layout(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    monkeypatch.setattr("tfinv.repair.remedies.tuning._MOST_VISITS", 15)

    class Segmenter(torch.nn.Conv2d):
        def forward(self, images):
            return {"out": super().forward(images).log_softmax(1)}

    module, (kernel, bias) = Segmenter(3, 3, 3, padding=1), lopsided().get_weights()
    weights = {"weight": kernel.transpose(3, 2, 0, 1), "bias": bias}
    module.load_state_dict({name: torch.tensor(each) for name, each in weights.items()})
    images = scenes(45, SIDE)
    options = {"brightness": 0.7, "learning_rate": 0.1, "minutes": 300, "task": "masks", **VIEWS}
    remedies = ("fine-tune", "mean-of-views")
    repair = tfinv.fix(module, images, true_masks(images), remedy=remedies, out=tmp_path, **options)
    assert (repair.proved, repair.remedies, repair.record.file) == (True, remedies, "model.onnx")
    found = repair.model(torch.tensor(images[:2]).permute(0, 3, 1, 2))["out"]
    np.testing.assert_allclose(found.exp().sum(1), np.ones((2, SIDE, SIDE)), atol=1e-5)
    saved = tfinv.load(tmp_path)
    assert_turns_with_the_image(lambda images: saved.predict(images).argmax(axis=3))
