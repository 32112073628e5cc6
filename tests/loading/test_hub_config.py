"""What a hub's model records of itself, read from a folder. tests/hub/ loads the weights too."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfinv
from tfinv import InputError
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.loading.finding import find
from tfinv.loading.hub.client import HubRepository
from tfinv.loading.hub.config import read_hub_config
from tfinv.loading.hub.processors import equal_of
from tfinv.loading.input_spec import InputSpec

TIMM = {
    "architecture": "resnet18",
    "num_classes": 2,
    "label_names": ["ant", "bee"],
    "pretrained_cfg": {
        "input_size": [3, 32, 48],
        "crop_pct": 0.9,
        "interpolation": "bicubic",
        "mean": [0.5, 0.4, 0.3],
        "std": [0.25, 0.2, 0.1],
    },
}
VIT = {
    "model_type": "vit",
    "architectures": ["ViTForImageClassification"],
    "image_size": 32,
    "id2label": {"1": "bee", "0": "ant"},
}


@pytest.fixture(autouse=True)
def _without_their_libraries(monkeypatch):
    monkeypatch.setattr("tfinv.loading.adapters.hub.is_installed", lambda library: False)


def fed(**changes):
    return TIMM | {"pretrained_cfg": TIMM["pretrained_cfg"] | changes}


def folder_with(folder, config, processor=None):
    (folder / "config.json").write_text(json.dumps(config))
    if processor is not None:
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def scale_and_offset(config):
    black, white = config.preprocessing.black_and_white
    return [white - black, black]


def test_timm(tmp_path):
    config = read_hub_config(HubRepository(folder_with(tmp_path, TIMM)))
    assert config.preprocessing.unnormalised == Preprocessing(
        (32, 48), 3, 0, "crop", 0.9, "bicubic", rounding="timm"
    )
    np.testing.assert_allclose(scale_and_offset(config), [[4, 5, 10], [-2, -2, -3]])
    assert config.labels.names == ("ant", "bee")


@pytest.mark.parametrize(
    ("processor", "resizing", "scale", "offset"),
    [
        ({"size": 32}, ("stretch", 1, "bilinear"), 2, -1),
        (
            {"size": {"shortest_edge": 40}, "do_center_crop": True, "crop_size": 32, "resample": 3},
            ("crop", 0.8, "bicubic"),
            2,
            -1,
        ),
        ({"do_normalize": False, "do_rescale": False}, ("stretch", 1, "bilinear"), 255, 0),
    ],
)
def test_transformers(processor, resizing, scale, offset, tmp_path):
    config = read_hub_config(HubRepository(folder_with(tmp_path, VIT, processor)))
    rounding = "transformers" if "crop_size" in processor else "torchvision"
    expected = Preprocessing((32, 32), 3, 0, *resizing, rounding=rounding)
    assert config.preprocessing.unnormalised == expected
    np.testing.assert_allclose(scale_and_offset(config), [[scale] * 3, [offset] * 3])
    assert config.labels.names == ("ant", "bee")


def test_arguments_that_change_no_score_are_accepted(tmp_path):
    written = {"in_chans": 3, "num_classes": 2, "global_pool": "avg", "drop_path_rate": 0.1}
    find(folder_with(tmp_path, TIMM | {"global_pool": "avg", "model_args": written}), InputSpec())


def test_a_regressor_is_no_classifier(tmp_path):
    with pytest.raises(InputError, match=r"is no image classifier.*regression"):
        find(folder_with(tmp_path, VIT | {"problem_type": "regression"}, {}), InputSpec())


def test_the_user_may_change_the_size_and_the_classes_but_not_the_normalisation(tmp_path):
    given = InputSpec(image_size=(16, 16), resize="stretch", class_names=["a", "b"], mean=(9,))
    model = find(folder_with(tmp_path, TIMM), given)
    assert model.card.preprocessing == Preprocessing((16, 16), 3, resampling="bicubic")
    assert (model.card.class_names, model.unused_options) == (("a", "b"), {"mean"})


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            VIT | {"model_type": "resnet", "architectures": ["ResNetForImageClassification"]},
            r'no converter for this ResNetForImageClassification.*install "\.\[transformers\]"',
        ),
        (
            VIT
            | {"model_type": "deit", "architectures": ["DeiTForImageClassificationWithTeacher"]},
            "needs transformers",
        ),
        (VIT | {"architectures": ["ViTModel"]}, "needs transformers.*gives embeddings"),
        (VIT | {"architectures": ["YolosForObjectDetection"]}, "needs transformers.*gives boxes"),
        (VIT | {"architectures": ["OwlViTForObjectDetection"]}, "has no task for"),
        ({"model_type": "bert", "architectures": ["BertModel"]}, "BertModel, which tfinv has no"),
        (VIT | {"auto_map": {"AutoModel": "own.Net"}}, "needs code from its repository"),
        (VIT | {"id2label": None}, "needs transformers.*leaves id2label at the default"),
        (TIMM | {"num_classes": 0}, "needs timm.*gives embeddings"),
        (TIMM | {"num_classes": 10**12}, "classes, the limit"),
        (TIMM | {"architecture": "hgnetv2_b4"}, r'hgnetv2_b4 that is known.*install "\.\[timm\]"'),
        (TIMM | {"global_pool": "max"}, "needs timm.*global_pool='max'"),
        (TIMM | {"model_args": {"global_pool": ""}}, "global_pool=''"),
        (TIMM | {"model_args": {"output_stride": 8}}, "output_stride=8"),
        (TIMM | {"pretrained_cfg": {"input_size": [1, 32, 32]}}, "in_chans=1"),
        (fed(crop_mode="border"), "only timm knows how it is fed"),
        (fed(crop_pct=1.15), "only timm knows how it is fed"),
        (fed(interpolation="lanczos"), "only timm knows how it is fed"),
        (TIMM | {"label_names": {"0": "a", "2": "c"}}, "not numbered from 0 to 1"),
        (TIMM | {"problem_type": "regression"}, "is no image classifier.*regression"),
        (VIT | {"hidden_act": "relu"}, "hidden_act='relu'"),
        (VIT | {"qkv_bias": False}, "qkv_bias=False"),
        (VIT | {"num_channels": 1}, "num_channels=1"),
        (VIT, "it has no preprocessor_config.json"),
        ({"architecture": "resnet18"}, "it lacks 'pretrained_cfg'"),
        ({"module": "keras", "class_name": "Sequential"}, "is an unpacked .keras file"),
    ],
)
def test_a_model_that_cannot_be_converted_gets_the_reason(config, message, tmp_path):
    with pytest.raises(InputError, match=message):
        find(folder_with(tmp_path, config), InputSpec())


@pytest.mark.parametrize(
    "processor", [{"size": {"shortest_edge": 32}}, {"image_processor_type": "BitImageProcessor"}]
)
def test_another_processor_is_not_taken_for_that_of_a_vit(processor, tmp_path):
    with pytest.raises(InputError, match="only transformers knows how it is fed"):
        find(folder_with(tmp_path, VIT, processor), InputSpec())


@pytest.mark.parametrize(
    ("change", "names", "aliases"),
    [
        ({"label_names": {"1": "bee", "0": "ant"}}, ("ant", "bee"), None),
        ({"label_names": {"1": "bee"}}, ("0", "bee"), None),
        ({"label_descriptions": {"ant": "An ant"}}, ("An ant", "bee"), (("ant",), ("bee",))),
        ({"label_names": ["LABEL_0", "LABEL_1"]}, None, None),
        ({"label_names": ["spam"], "num_classes": 1}, ("not spam", "spam"), None),
    ],
)
def test_the_forms_of_labels(change, names, aliases, tmp_path):
    card = find(folder_with(tmp_path, TIMM | change)).card
    assert (card.class_names, card.class_aliases) == (names, aliases)


def test_only_imagenets_words_get_its_ids(tmp_path):
    words = {position: f"thing {position:x}x" for position in range(1000)}
    assert (
        find(folder_with(tmp_path, VIT | {"id2label": words}, {})).card.class_names[1] == words[1]
    )
    words |= {0: "tench, Tinca", 217: "English springer", 701: "parachute", 999: "toilet tissue"}
    card = find(folder_with(tmp_path, VIT | {"id2label": words}, {})).card
    assert (card.class_names[0], card.class_aliases[0][0]) == ("tench", "n01440764")


def test_a_single_label_is_a_class_if_the_config_or_the_user_says_so(tmp_path):
    single = VIT | {"id2label": {"0": "spam"}}
    with pytest.raises(InputError, match=r"single label.*regressor.*name both.*class_names"):
        find(folder_with(tmp_path, single, {}))
    assert find(tmp_path, InputSpec(class_names=["a", "b"])).card.class_names == ("a", "b")
    folder_with(tmp_path, single | {"problem_type": "multi_label_classification"})
    assert find(tmp_path).card.class_names == ("not spam", "spam")


def test_a_revision_may_have_slashes():
    repository = HubRepository(Path("hf://some/model@refs/pr/1"))
    assert (str(repository), repository.name) == ("hf://some/model@refs/pr/1", "model@refs-pr-1")


def by_pillow(resized, bgr=False):
    """Stands for a processor that crops to 32 pixels, and then divides by 0.5 twice."""

    def process(pixels):
        scale = resized / min(pixels.shape[:2])
        width, height = (int(side * scale + 1e-6) for side in pixels.shape[1::-1])
        values = np.asarray(Image.fromarray(pixels).resize((width, height), Image.BICUBIC)) / 255
        values = values[(height - 32) // 2 :, (width - 32) // 2 :][:32, :32, :: -1 if bgr else 1]
        return np.moveaxis((values - [0.1, 0.2, 0.3]) / 0.5 / 0.5, 2, 0)

    return process


@pytest.mark.parametrize(("resized", "bgr"), [(32, False), (35, True), (36, False)])
def test_a_processor_goes_by_its_pixels(resized, bgr):
    settings = {"size": {"shortest_edge": 32}, "crop_pct": 0.9, "resample": 3}
    own = equal_of(by_pillow(resized, bgr), settings, 3, InputSpec())
    assert (own.resize, own.form.uncropped_size, own.bgr) == ("crop", (resized, resized), bgr)
    assert (own.mean, own.std) == ((0.1, 0.2, 0.3), (0.25,) * 3)


def test_a_processor_without_an_equal_is_refused_until_the_user_chooses_a_way():
    settings = {"size": {"shortest_edge": 32}, "resample": 3}
    with pytest.raises(InputError, match=r"resizes in a way.*image_size.*resize"):
        equal_of(by_pillow(40), settings, 3, InputSpec())
    own = equal_of(by_pillow(40), settings, 3, InputSpec(image_size=(32, 32), resize="crop"))
    assert own.mean == (0.1, 0.2, 0.3)
    with pytest.raises(ValueError, match="more to a pixel than scale and shift"):
        equal_of(lambda pixels: by_pillow(32)(pixels) ** 3, settings, 3, InputSpec())


def test_of_several_outputs_the_attribute_logits_holds_the_scores():
    class Answer(dict):
        logits = property(lambda self: self["logits"])

    model = tfinv.load(lambda x: Answer(hidden=x[:, 1, :, 0], logits=x[:, 0, :, 0]))
    images = np.random.default_rng(0).random((2, 4, 4, 1), "float32")
    np.testing.assert_array_equal(model.predict(images), images[:, 0, :, 0])
