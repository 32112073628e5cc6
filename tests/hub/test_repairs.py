"""`fix` and the engines, on a model that runs in transformers."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from support import assert_close, turned
from test_delivery import LABELS, UNSEEN, bars, here  # noqa: F401
from typer.testing import CliRunner

import tfinv
from tfinv.cli import app

pytestmark = pytest.mark.usefixtures("counted_time", "blank_figures", "here")


def planes(images):
    return torch.tensor(np.moveaxis(images, 3, 1) / 127.5 - 1, dtype=torch.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A DeiT with three outputs, which has learned only bars at the top."""
    torch.manual_seed(0)
    kind = transformers.DeiTForImageClassificationWithTeacher
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    sizes |= {"image_size": 12, "patch_size": 12, "num_channels": 1, "num_hidden_layers": 1}
    model = kind(kind.config_class(**sizes, initializer_range=0.1))
    optimizer, (images, labels) = torch.optim.Adam(model.parameters(), 3e-3), bars()
    for _ in range(100):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(planes(images)).logits, torch.tensor(labels))
        loss.backward()
        optimizer.step()
    model.save_pretrained(folder := tmp_path_factory.mktemp("deit"))
    size = {"height": 12, "width": 12}
    settings = {"size": size, "crop_size": size, "image_mean": 0.5, "image_std": 0.5}
    transformers.DeiTImageProcessor(**settings).save_pretrained(folder)
    return folder


def fix(folder, *options):
    arguments = ["fix", str(folder), "--data", "set.npz", "--out", "run", *options]
    done = CliRunner().invoke(app, arguments)
    assert done.exit_code == 0, done.output
    return " ".join(done.output.split())


def test_a_tuned_model_comes_back_as_a_folder_of_transformers(folder):
    options = ["--translate", "2", "--edge", "replicate", "--learning-rate", "0.01"]
    for again in ([], ["--overwrite"]):
        said = fix(folder, *options, "--remedy", "fine-tune", *again)
    assert "In transformers, pretrained gave the report's answers" in said
    lowered = np.roll(UNSEEN, 2, axis=1)
    tuned = transformers.AutoModelForImageClassification.from_pretrained("run/pretrained")
    logits = tuned(planes(lowered)).logits.detach().numpy()
    assert_close(tfinv.load("run").predict(lowered), logits, 1e-4)
    assert np.abs(tfinv.load(folder).predict(lowered) - logits).max() > 0.1


def test_a_wrapped_model_comes_back_as_onnx(folder):
    assert "model.onnx gave the report's answers" in fix(folder, "--turns")
    session = onnxruntime.InferenceSession("run/model.onnx")
    (logits,) = session.run(["logits"], {"images": planes(turned(UNSEEN, 1)).numpy()})
    assert (logits.argmax(1) == LABELS).all()
    assert json.loads(Path("run/run.json").read_text())["versions"]["transformers"]


def test_an_engine_gives_the_plain_figures(folder):
    plain, fast = (
        tfinv.evaluate(folder, data="set.npz", translate=2, skip="all", engine=x, verbose=False)
        for x in ("plain", "openvino")
    )
    assert fast.record.engines[folder.name][0].engine == "openvino"
    values = [[row.value for row in each.figures] for each in (plain, fast)]
    np.testing.assert_allclose(*values, atol=1e-3)
