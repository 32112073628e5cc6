"""Folders that run in timm or transformers: what is refused, and what each command does."""

import json
import shutil
import sys

import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import assert_close
from timm.models._hub import save_for_hf

import tfinv
from tfinv import InputError
from tfinv.api.antialias import antialias_file
from tfinv.loading.drop_in.interface import DropIn

PIXELS = np.random.default_rng(0).random((40, 32, 32, 3), "float32")
SIZE = {"height": 32, "width": 32}


def deit():
    kind = transformers.DeiTForImageClassificationWithTeacher
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = kind.config_class(
        image_size=32, patch_size=8, num_hidden_layers=1, initializer_range=0.3, **sizes
    )
    return kind(config).eval()


@pytest.fixture
def folders(tmp_path):
    torch.manual_seed(0)
    deit().save_pretrained(tmp_path / "transformers")
    processor = transformers.DeiTImageProcessor(size=SIZE, crop_size=SIZE)
    processor.save_pretrained(tmp_path / "transformers")
    model = timm.create_model("dla46_c", num_classes=2)  # which timm loads without `strict`
    data = {"input_size": (3, 32, 32)}
    save_for_hf(model, tmp_path / "timm", safe_serialization=True, data_config=data)
    return {name: tmp_path / name for name in ("timm", "transformers")}


@pytest.fixture(params=["timm", "transformers"])
def folder(request, folders):
    return folders[request.param]


def change(folder, **values):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | values))


def test_missing_weights_are_refused(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["fc.bias" if folder.name == "timm" else "cls_classifier.bias"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(InputError, match=r"lacks 1 of its weights, such as \w+\.bias"):
        tfinv.load(folder)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no model.safetensors.*can run code"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"cut", "damaged or cut off"),
    ],
)
def test_only_whole_safetensors_are_read(content, message, folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    if content:
        (folder / "model.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=message):
        tfinv.load(folder)


def test_a_config_does_not_choose_what_runs(folders, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    folder = folders["transformers"]
    expected = tfinv.load(folder).predict(PIXELS)
    change(folder, attn_implementation="some/kernel", transformers_weights="adapter_model.bin")
    change(folder, return_dict=False, output_hidden_states=True)
    model = tfinv.load(folder)
    assert model.model.config._attn_implementation == "eager"
    assert_close(model.predict(PIXELS), expected)
    change(folder, quantization_config={"quant_method": "mxfp4"})
    with pytest.raises(InputError, match="is quantised"):
        tfinv.load(folder)
    (folder / "adapter_config.json").write_text('{"base_model_name_or_path": "some/other"}')
    change(folder, quantization_config=None)
    with pytest.raises(InputError, match="holds a PEFT adapter"):
        tfinv.load(folder)
    change(folders["timm"], architecture="hf-hub:some/other")
    with pytest.raises(InputError, match="Unknown model"):
        tfinv.load(folders["timm"])


def test_a_pooling_that_timm_would_ignore_is_refused(folders):
    change(folders["timm"], global_pool="max")
    with pytest.raises(InputError, match="saved with global_pool='max', but timm builds"):
        tfinv.load(folders["timm"])


def test_default_labels_and_tags(folders):
    model = tfinv.load(folder := folders["transformers"])
    assert (model.class_names, model.fitted_to(PIXELS, "these").output) == (None, "logits")
    change(folder, problem_type="multi_label_classification")
    tagger = tfinv.load(folder).fitted_to(PIXELS, "these")
    assert tagger.output == "sigmoids"
    assert_close(tagger.predict(PIXELS), 1 / (1 + np.exp(-model.predict(PIXELS))))


def test_a_model_of_transformers_in_python():
    model = deit()
    expected = model(torch.tensor(PIXELS).permute(0, 3, 1, 2)).logits.detach().numpy()
    assert_close(tfinv.load(model).predict(PIXELS), expected)


def test_commands_for_keras_models_say_why_not(folder, tmp_path):
    calls = {
        "train": lambda: tfinv.train(folder, (PIXELS, [0, 1] * 20), out=tmp_path / "run"),
        "export": lambda: tfinv.export(folder, tmp_path / "export"),
        "antialias": lambda: antialias_file(folder, tmp_path / "copy.keras", 3, False),
    }
    for command, call in calls.items():
        with pytest.raises(InputError, match=f"`{command}` takes a Keras model.*no converter"):
            call()


def test_a_keras_hub_that_does_not_import_leaves_it_to_timm(tmp_path, monkeypatch):
    save_for_hf(timm.create_model("resnet18"), tmp_path / "model", safe_serialization=True)
    (tmp_path / "keras_hub.py").write_text("raise AttributeError('another Keras')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "keras_hub", raising=False)
    model = tfinv.load(tmp_path / "model")
    assert (type(model.model), model.class_names[0]) == (timm.models.ResNet, "tench")
    with pytest.raises(InputError, match=r'does not import \(another Keras\).*"\.\[hub\]"'):
        tfinv.export(tmp_path / "model", tmp_path / "export")


def test_tuned_weights_are_saved_as_a_folder_that_the_library_loads(folder, tmp_path):
    model = tfinv.load(folder).fitted_to(PIXELS, "these").copy()
    tuned = model.with_weights([1.1 * weight for weight in model.adapter.get_weights()])
    (out := tmp_path / "out").mkdir()
    saved = DropIn.of(tuned, PIXELS[:4]).save(out)
    shutil.rmtree(folder)
    if folder.name == "timm":
        module = timm.create_model(f"local-dir:{saved.path}", pretrained=True).eval()
    else:
        module = transformers.AutoModelForImageClassification.from_pretrained(saved.path)
    answer = module(torch.tensor(model.feed(PIXELS)))
    expected = tuned.predict(PIXELS)
    assert not np.allclose(expected, model.predict(PIXELS), 0.01, 0)
    assert_close(getattr(answer, "logits", answer).detach(), expected, 1e-4)
    assert_close(tfinv.load(saved.path).predict(PIXELS), expected, 1e-4)
