"""Detectors, segmenters and backbones give what their own libraries make of their outputs."""

import json
import socket

import keras
import keras_hub
import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from support import assert_close
from timm.models._hub import save_for_hf

import tfinv
from tfinv import InputError

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 64, 96, 3), "uint8")
TENSOR = torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255
SIZE = {"height": 64, "width": 96}
NAMES = {0: "cat", 1: "dog", 2: "cow"}
VIT = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
DETR = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 8,
    "decoder_ffn_dim": 8,
    "num_queries": 10,
    "init_std": 0.2,
    "id2label": NAMES,
}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    torch.manual_seed(0)
    keras.utils.set_random_seed(0)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *call, **_: pytest.fail(f"Asked for {call}"))


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def fitted(model, **options):
    return tfinv.load(model, **options).fitted_to(PIXELS, "these")


def assert_same_boxes(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        boxes, scores, labels = (np.asarray(theirs[key]) for key in ("boxes", "scores", "labels"))
        boxes = boxes.clip(0, [96, 64, 96, 64])
        rows = np.column_stack([boxes, scores, labels])[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
        ours = ours[ours[:, 4] > 0]
        assert len(ours) == len(rows) > 0
        assert np.abs(ours[:, None] - rows).max(axis=2).min(axis=0).max() < 1e-2


@pytest.mark.filterwarnings("ignore")  # the exporter has many
@pytest.mark.parametrize("family", ["Detr", "ConditionalDetr"])
def test_a_detr_as_a_folder_a_module_and_an_onnx_file(family, tmp_path):
    kind = getattr(transformers, f"{family}ForObjectDetection")
    backbone = {"model_type": "timm_backbone", "backbone": "resnet10t", "out_indices": [4]}
    module = kind(kind.config_class(backbone_config=backbone, **DETR)).eval()
    processor = getattr(transformers, f"{family}ImageProcessor")()
    fed = processor(list(PIXELS), do_resize=False, return_tensors="pt")
    with torch.no_grad():
        best = {"top_k": 10} if family == "ConditionalDetr" else {}
        expected = processor.post_process_object_detection(
            module(**fed), 0.01, [(64, 96)] * 2, **best
        )
    folder = saved(tmp_path, module, processor)
    own = tfinv.load(folder).preprocessing
    assert (own.image_size, own.resize) == ((640, 640), "crop")
    model = fitted(folder, image_size=(64, 96), threshold=0.3, task="boxes")
    assert (model.class_names, model.frame.threshold) == (("cat", "dog", "cow"), 0.3)
    assert_same_boxes(model.predict(PIXELS), expected)
    normalised = {"mean": processor.image_mean, "std": processor.image_std}
    assert_same_boxes(fitted(module, **normalised).predict(PIXELS), expected)

    names = {
        "input_names": ["pixel_values", "pixel_mask"],
        "output_names": ["logits", "pred_boxes"],
    }
    torch.onnx.export(
        module,
        (fed["pixel_values"], fed["pixel_mask"]),
        folder / "model.onnx",
        dynamo=False,
        **names,
    )
    assert_same_boxes(fitted(folder / "model.onnx").predict(PIXELS), expected)
    with pytest.raises(InputError, match=r"gives boxes\. Leave out"):
        tfinv.load(folder, task="masks")

    config = json.loads((folder / "config.json").read_text())
    config |= {"backbone_config": None, "backbone_kwargs": {"out_indices": [4]}}
    (folder / "config.json").write_text(json.dumps(config | {"backbone": "resnet10t"}))
    assert_same_boxes(fitted(folder, image_size=(64, 96)).predict(PIXELS), expected)
    (folder / "config.json").write_text(json.dumps(config | {"backbone": "hf-hub:some/other"}))
    with pytest.raises(InputError, match="leaves its backbone to another repository"):
        tfinv.load(folder)


def test_a_segmenter_of_transformers(tmp_path):
    kind = transformers.SegformerForSemanticSegmentation
    sizes = {"depths": [1] * 4, "hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4}
    module = kind(kind.config_class(id2label=NAMES, initializer_range=0.3, **sizes)).eval()
    processor = transformers.SegformerImageProcessor(size=SIZE)
    with torch.no_grad():
        answer = module(**processor(list(PIXELS), return_tensors="pt"))
    expected = np.stack(processor.post_process_semantic_segmentation(answer, [(64, 96)] * 2))
    model = fitted(saved(tmp_path, module, processor))
    assert (model.output, model.class_names) == ("mask_logits", ("cat", "dog", "cow"))
    assert len(np.unique(expected)) > 1
    assert (model.task.decode(model.predict(PIXELS)) == expected).mean() > 0.999


def test_the_image_tower_of_clip(tmp_path):
    config = transformers.CLIPConfig(
        text_config=VIT, vision_config=VIT | {"image_size": 64, "patch_size": 16}, projection_dim=12
    )
    module = transformers.CLIPModel(config).eval()
    processor = transformers.CLIPImageProcessor(size={"shortest_edge": 64}, crop_size=64)
    square = PIXELS[:, :, :64]
    with torch.no_grad():
        expected = module.get_image_features(**processor(list(square), return_tensors="pt"))
    model = tfinv.load(saved(tmp_path, module, processor)).fitted_to(square, "these")
    assert (model.task.name, model.class_names) == ("embeddings", None)
    assert_close(model.predict(square), expected.pooler_output.numpy())


@pytest.mark.parametrize(("name", "classes"), [("resnet18", 0), ("resnet18", 5), ("dla46_c", 5)])
def test_the_pooled_features_of_timm(name, classes, tmp_path):
    module = timm.create_model(name, num_classes=classes).eval()
    data = {"input_size": (3, 64, 96), "mean": (0, 0, 0), "std": (1, 1, 1)}
    save_for_hf(module, tmp_path, safe_serialization=True, data_config=data)
    with torch.no_grad():
        expected = module.forward_head(module.forward_features(TENSOR), pre_logits=True)
    model = fitted(tmp_path, **{"task": "embeddings"} if classes else {})
    assert model.task.name == "embeddings"
    assert (model.keras_model is not None) == ((name, classes) == ("resnet18", 5))
    largest = float(expected.max())
    assert_close(model.predict(PIXELS) / largest, expected.numpy() / largest)


def test_a_classifier_of_transformers_as_embeddings_and_as_tags(tmp_path):
    kind = transformers.ResNetForImageClassification
    module = kind(kind.config_class(depths=[1], hidden_sizes=[8], id2label=NAMES)).eval()
    processor = transformers.ViTImageProcessor(size=SIZE, do_normalize=False)
    folder = saved(tmp_path, module, processor)
    with torch.no_grad():
        expected = module.resnet(TENSOR).pooler_output.flatten(1)
    assert_close(fitted(folder, task="embeddings").predict(PIXELS), expected.numpy())
    assert fitted(folder, task="tags").output == "tag_logits"
    module.config.problem_type = "multi_label_classification"
    assert fitted(saved(folder, module)).task.name == "tags"


def test_a_detector_of_torchvision():
    module = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=3, min_size=96, max_size=160
    ).eval()
    model = fitted(module)
    assert (model.task.name, model.feeding) == ("boxes", "read")
    with torch.no_grad():
        assert_same_boxes(model.predict(PIXELS), module(list(TENSOR)))


def test_a_segmenter_of_torchvision():
    module = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(
        weights_backbone=None, num_classes=3, aux_loss=True
    ).eval()
    model = fitted(module)
    assert model.output == "mask_logits"
    with torch.no_grad():
        assert_close(model.predict(PIXELS), module(TENSOR)["out"].permute(0, 2, 3, 1).numpy())


def encoder():
    return keras_hub.models.ResNetBackbone(
        [64], [3], [64, 8, 8], [1] * 3, [1, 2, 2], "basic_block", use_pre_activation=False
    )


def preprocessor(kind):
    return kind(kind.image_converter_cls(image_size=(64, 96), scale=1 / 255))


@pytest.mark.parametrize("box_format", ["yxyx", "xywh"])
def test_a_detector_of_keras_hub(box_format, tmp_path):
    models = keras_hub.models
    detector = models.RetinaNetObjectDetector(
        models.RetinaNetBackbone(encoder(), min_level=3, max_level=4, use_p5=True),
        num_classes=3,
        bounding_box_format=box_format,
        pre_logits_num_conv_layers=1,
        preprocessor=preprocessor(models.RetinaNetObjectDetectorPreprocessor),
    )
    for head, bias in ((detector.box_head, 0), (detector.classification_head, -2)):
        head.weights[-1].assign(np.full(head.weights[-1].shape, bias))  # weak boxes, in the frame
    detector.save(tmp_path / "detector.keras")
    detector.save_to_preset(str(tmp_path / "preset"))
    forms = [detector, tmp_path / "detector.keras", tmp_path / "preset"]
    found = [fitted(form).predict(PIXELS) for form in forms]
    assert detector.prediction_decoder.confidence_threshold == 0.5

    detector.prediction_decoder.confidence_threshold = 0.01
    theirs = detector.predict(PIXELS.astype("float32"), verbose=0)
    corners = keras.utils.bounding_boxes.convert_format(theirs["boxes"], box_format, "xyxy")
    parts = zip(np.asarray(corners), theirs["confidence"], theirs["labels"], strict=True)
    expected = [{"boxes": b[s > 0], "scores": s[s > 0], "labels": c[s > 0]} for b, s, c in parts]
    for each in found:
        assert_same_boxes(each, expected)


def test_a_segmenter_of_keras_hub():
    models = keras_hub.models
    segmenter = models.DeepLabV3ImageSegmenter(
        models.DeepLabV3Backbone(encoder(), "P4", 4, [2], "P2"),
        num_classes=3,
        preprocessor=preprocessor(models.DeepLabV3ImageSegmenterPreprocessor),
    )
    model = fitted(segmenter)
    assert model.output == "mask_logits"
    assert_close(model.predict(PIXELS), segmenter.predict(PIXELS.astype("float32"), verbose=0))
