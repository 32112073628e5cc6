"""Detectors and segmenters, laid out as their producers document, and the other commands."""

import json

import keras
import numpy as np
import onnx
import pytest
from keras import layers
from onnx.numpy_helper import from_array
from PIL import Image
from scenes import scenes
from support import assert_close, command

import tfinv
from tfinv import InputError
from tfinv.data.images.image_form import ImageForm, resize_in_graph
from tfinv.data.images.strips import Picture, in_form
from tfinv.loading.keras2.operations import TENSORFLOW_FUNCTIONS

IMAGES = np.random.default_rng(0).random((3, 32, 64, 3), "float32")
ANCHORS = 4 * 8 + 2 * 4 + 1 * 2
ULTRALYTICS = {"task": "detect", "imgsz": "[32, 64]", "names": "{0: 'cat', 1: 'dog'}"}
# A centre, a size, and a score for each class
CANDIDATES = [
    [20, 10, 20, 10, 0.9, 0.1],
    [21, 10, 20, 10, 0.8, 0.0],  # an IoU of 0.9 with the first
    [21, 10, 20, 10, 0.1, 0.7],  # the same, of the other class
    [25, 10, 20, 10, 0.6, 0.0],  # an IoU of 0.6
    [60, 28, 12, 4, 0.0, 0.02],  # weak, and partly outside
    [50, 20, 4, 4, 0.005, 0.0],
]
BOXES = [
    [10, 5, 30, 15, 0.9, 0],
    [11, 5, 31, 15, 0.7, 1],
    [15, 5, 35, 15, 0.6, 0],
    [54, 26, 64, 30, 0.02, 1],
]


def rows(values, count):
    return np.pad(np.float32(values), [(0, count - len(values)), (0, 0)])


def onnx_file(folder, outputs, nodes, weights=None, inputs="", **properties):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 17]>
        m (float[1, 3, 32, 64] pixel_values{inputs}) => ({outputs}) {{ {nodes} }}"""
    )
    model.graph.initializer.extend(from_array(x, name) for name, x in (weights or {}).items())
    onnx.helper.set_model_props(model, properties)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def yolo(folder, output, **properties):
    declared = f"float[1, {output.shape[0]}, {output.shape[1]}] output0"
    return onnx_file(folder, declared, "output0 = Identity (x)", {"x": output[None]}, **properties)


def boxes_of(model, **options):
    found = tfinv.load(model, **options).predict(IMAGES)[-1]
    return found[found[:, 4] > 0]


def test_ultralytics_anchors_are_suppressed_within_each_class(tmp_path):
    output = rows(CANDIDATES, ANCHORS).T
    output[5, -1] = -6e-8  # as onnxruntime's sigmoid gives
    path = yolo(tmp_path, output, **ULTRALYTICS)
    assert_close(boxes_of(path), BOXES)
    model = tfinv.load(path)
    assert (model.class_names, model.file_form().resize) == (("cat", "dog"), "letterbox")

    output[:4] /= np.float32([[64], [32], [64], [32]])  # as for LiteRT
    assert_close(boxes_of(yolo(tmp_path, output, **ULTRALYTICS)), BOXES)


def test_a_yolo_of_one_class_keeps_its_name(tmp_path):
    path = yolo(tmp_path, rows(CANDIDATES, ANCHORS).T[:5], **ULTRALYTICS | {"names": "{0: 'cat'}"})
    assert tfinv.load(path).class_names == ("cat",)
    assert_close(boxes_of(path), [BOXES[0], BOXES[2]])


def test_yolov5_multiplies_by_the_objectness_and_suppresses_more(tmp_path):
    output = np.insert(rows(CANDIDATES, 3 * ANCHORS), 4, 0.5, axis=1)
    path = yolo(tmp_path, output, stride="32", names=ULTRALYTICS["names"])
    assert_close(boxes_of(path, threshold=0.005), np.delete(BOXES, 2, 0) * [1, 1, 1, 1, 0.5, 1])


def test_an_end_to_end_yolo_and_one_without_metadata(tmp_path):
    assert_close(boxes_of(yolo(tmp_path, rows(BOXES, 300), **ULTRALYTICS)), BOXES)
    for output in (rows(BOXES, 300), rows(CANDIDATES, ANCHORS).T):
        assert_close(boxes_of(path := yolo(tmp_path, output), task="boxes"), BOXES)
        with pytest.raises(InputError, match="say so with `task`"):
            boxes_of(path)


@pytest.mark.parametrize(
    "output",
    [
        np.insert(rows(CANDIDATES, ANCHORS), 6, 17, axis=1).T,  # a keypoint
        np.insert(rows(CANDIDATES, ANCHORS), 4, 1, axis=1),  # YOLOX, whose boxes are not decoded
        rows(BOXES, 300) / np.float32([64, 32, 64, 32, 1, 1]),  # centres or corners?
    ],
)
def test_other_layouts_are_refused(output, tmp_path):
    with pytest.raises(InputError, match=r"no boxes in a form that tfinv knows \(output0"):
        boxes_of(yolo(tmp_path, output), task="boxes")


def test_ultralytics_rt_detr_is_refused(tmp_path):
    with pytest.raises(InputError, match="is Ultralytics' RT-DETR"):
        tfinv.load(yolo(tmp_path, rows(BOXES, 300), **ULTRALYTICS, head="RTDETRDecoder"))


def detr(first, others):
    logits = np.float32([first, others, others, others])
    centred = np.tile(np.float32([0.5, 0.25, 0.25, 0.5]), (4, 1))
    return lambda x: {"logits": [logits] * len(x), "pred_boxes": [centred] * len(x)}


def test_the_queries_that_find_nothing_tell_a_softmax_from_sigmoids():
    sure = np.log([1, 8, 1])
    assert_close(boxes_of(detr(sure, [0, 0, 9])), [[24, 0, 40, 16, 0.8, 1]])
    assert_close(boxes_of(detr(sure, [-6, -7, -8]))[:, 4:], [[8 / 9, 1], [0.5, 0], [0.5, 2]])
    unclear = detr(sure, [-19, -19, -9])
    with pytest.raises(InputError, match="does not show how its logits become scores"):
        boxes_of(unclear)
    assert (len(boxes_of(unclear, scores="logits")), len(boxes_of(unclear, scores="sigmoids"))) == (
        1,
        3,
    )


def test_a_detr_as_optimum_writes_it(tmp_path):
    config = {"architectures": ["DetrForObjectDetection"], "id2label": {"0": "cat", "1": "dog"}}
    processor = {"image_processor_type": "DetrImageProcessor", "size": {"shortest_edge": 800}}
    processor |= {"image_mean": [0.4] * 3, "image_std": [0.2] * 3}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    answer = detr(np.log([1, 8, 1]), [-19, -19, -9])([0])
    path = onnx_file(
        tmp_path,
        "float[1, 4, 3] logits, float[1, 4, 4] pred_boxes",
        """seen = Cast <to = 1> (pixel_mask)  least = ReduceMin (seen)
        logits = Mul (a, least)  pred_boxes = Identity (b)""",
        {"a": np.array(answer["logits"]), "b": np.array(answer["pred_boxes"])},
        ", int64[N, 64, 64] pixel_mask",
    )
    assert_close(boxes_of(path), [[24, 0, 40, 16, 0.8, 1]])
    model = tfinv.load(path).fitted_to(IMAGES, "these")
    assert (model.class_names, model.preprocessing.mean) == (("cat", "dog"), (0.4,) * 3)


def test_masks_of_an_onnx_file_with_a_fixed_batch_and_several_outputs(tmp_path):
    path = onnx_file(
        tmp_path,
        "int64[1, 32, 64] best, float[1, 3, 32, 64] out",
        "best = ArgMax <axis = 1, keepdims = 0> (pixel_values)  out = Log (pixel_values)",
    )
    with pytest.raises(InputError, match="several outputs: best, out"):
        tfinv.load(path).predict(IMAGES)
    for options, kind in (({"output": "best"}, "mask_classes"), ({"task": "masks"}, "mask_logits")):
        model = tfinv.load(path, **options).fitted_to(IMAGES, "these")
        assert model.output == kind
        assert (model.task.decode(model.predict(IMAGES)) == IMAGES.argmax(axis=3)).all()


def test_the_letterbox_rounds_the_size_and_is_grey():
    white, form = np.ones((27, 40, 3), "float32"), ImageForm((16, 16), resize="letterbox")
    expected = np.full((16, 16, 3), 114 / 255)
    expected[2:13] = 1  # 10.8 rows
    assert_close(in_form(Picture.of(white), form), expected)
    model = tfinv.load(lambda x: x.mean(axis=(2, 3)), image_size=(16, 16), resize="letterbox")
    assert_close(model.fitted_to(white[None], "this").preprocessing(white[None])[0], expected)
    if keras.backend.backend() == "tensorflow":
        assert_close(resize_in_graph(white, form), expected)


def test_an_embedding_of_keras_2_may_end_in_l2_normalize():
    vectors = keras.ops.convert_to_tensor([[3.0, -4.0], [0.0, 0.0]])
    assert_close(TENSORFLOW_FUNCTIONS["math.l2_normalize"](vectors, axis=1), [[0.6, -0.8], [0, 0]])


def saved(name, loss, *ends):
    keras.utils.set_random_seed(0)
    stem = [keras.Input((28, 28, 3)), layers.Conv2D(4, 3, 2, "same")]
    model = keras.Sequential([*stem, *ends])
    if loss:
        model.compile(loss=loss)
    model.save(name)
    return model


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, image in enumerate(scenes(20, 28)):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * image)).save(folder / f"{number}.png")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_keras_segmenter_is_known_by_its_loss_and_refused_by_the_other_commands(photos):
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    saved("unet.keras", loss, layers.Conv2DTranspose(3, 2, 2))
    for arguments in (
        "predict unet.keras photos",
        "export unet.keras",
        "gti unet.keras",
        "gti unet.keras --data photos",
        "train unet.keras --data photos --out run",
    ):
        assert "unet gives masks, and" in command(*arguments.split(), exit_code=2).stderr
    denoiser = saved("denoiser.keras", "mse", layers.Conv2DTranspose(1, 2, 2, activation="sigmoid"))
    with pytest.raises(InputError, match="say so with `task`"):
        tfinv.load(denoiser).predict(scenes(3, 28))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_predict_lists_tags_and_refuses_embeddings(photos):
    biases = keras.initializers.Constant([3, -3, 1])
    ends = layers.GlobalMaxPooling2D(), layers.Dense(3, bias_initializer=biases)
    tagger = saved("tags.keras", keras.losses.BinaryCrossentropy(from_logits=True), *ends)
    logits = tagger.predict_on_batch(np.asarray(Image.open("photos/a/0.png"), "f")[None] / 255)
    arguments = "predict", "tags.keras", "photos/a/0.png", "--class-names", "x,y,z"
    (answer,) = json.loads(command(*arguments, "--json").stdout)["predictions"]
    assert_close(answer["probabilities"], 1 / (1 + np.exp(-logits[0])))
    assert answer["tags"] == ["x", "z"]
    assert "x, z" in command(*arguments).stdout
    assert "End it with a sigmoid" in command("export", "tags.keras", exit_code=2).stderr
    saved("search.keras", None, layers.Flatten(), layers.UnitNormalization())
    assert "gives embeddings" in command("predict", "search.keras", "photos", exit_code=2).stderr
