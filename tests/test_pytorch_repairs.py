"""A PyTorch module's repair. `make test-modules` runs these."""

import importlib
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support import assert_close, turned
from test_delivery import LABELS, SIDEWAYS, UNSEEN, bars, fix, here, record  # noqa: F401

import tfinv
from tfinv import InputError

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
pytestmark = pytest.mark.usefixtures("counted_time", "blank_figures")

PROGRAM = """
import torch

class Watcher(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm2d(1)
        self.head = torch.nn.Linear(144, 2)

    def forward(self, scans):
        features = self.norm(scans / 255).flatten(1)
        logits = self.head(features)
        return {"logits": logits, "label": logits.argmax(1), "level": features.mean(1)}

def build():
    model = Watcher()
    region = torch.zeros(2, 12, 12)
    region[0, 1:3, 2:-2] = 20 / 16
    model.head.load_state_dict({"weight": region.flatten(1), "bias": torch.tensor([-16.0, 0])})
    return model
"""


@pytest.fixture
def program(here, tmp_path, monkeypatch):  # noqa: F811
    (file := tmp_path / f"{tmp_path.name}.py").write_text(PROGRAM)
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.import_module(file.stem)


def planes(images):
    return torch.tensor(np.moveaxis(images, 3, 1), dtype=torch.float32)


def test_a_tuned_module_is_saved_as_weights_that_its_own_class_loads(program):
    options = ["--translate", "2", "--edge", "replicate", "--learning-rate", "0.1"]
    said = fix(f"{program.__file__}:build", "--output", "logits", *options, "--remedy", "fine-tune")
    assert "In PyTorch, model.safetensors gave the report's answers" in said
    tuned, original = program.Watcher().eval(), program.build().eval()
    tuned.load_state_dict(safetensors.load_file("run/model.safetensors"))
    lowered = planes(np.roll(UNSEEN, 2, axis=1))
    assert tuned(lowered)["label"].tolist() == LABELS.tolist()
    assert original(lowered)["label"].tolist() != LABELS.tolist()
    assert json.dumps(tuned.norm.state_dict(), default=str) == json.dumps(
        original.norm.state_dict(), default=str
    )
    with pytest.raises(InputError, match=r"holds only the weights .* FILE\.py:FUNCTION"):
        tfinv.load("run")


def test_a_wrapped_module_is_a_module_and_on_disk_an_onnx_file(program):
    module = program.build()
    options = {"input_range": (0, 255), "output": "logits", "turns": True, "verbose": False}
    repair = tfinv.fix(module, data="set.npz", out="run", **options)
    assert (repair.proved, module.training) == (True, True)
    answer = repair.model.eval()(planes(SIDEWAYS))
    assert answer["label"].tolist() == LABELS.tolist()
    session = onnxruntime.InferenceSession("run/model.onnx")
    on_disk = session.run(list(answer), {"images": planes(SIDEWAYS).numpy()})
    for found, expected in zip(on_disk, answer.values(), strict=True):
        assert_close(found, expected.detach().numpy(), 1e-4)
    assert repair.predict(turned(UNSEEN, 2)).argmax(axis=1).tolist() == LABELS.tolist()
    assert "Its output level does not follow" in record()["feeding"]


def test_an_exported_program_of_one_batch_size_is_wrapped(program):
    exported = torch.export.export(program.build().eval(), (planes(UNSEEN[:4]),))
    options = {"input_range": (0, 255), "output": "logits", "turns": True, "verbose": False}
    repair = tfinv.fix(exported, data="set.npz", out="run", **options)
    assert repair.proved
    for model in (repair, tfinv.load("run")):
        assert model.predict(turned(UNSEEN, 2)).argmax(axis=1).tolist() == LABELS.tolist()


def test_a_step_through_keras_has_the_gradients_that_pytorch_gives(program):
    import tensorflow as tf

    module = program.build().eval()
    model = tfinv.load(module, input_range=(0, 255), output="logits").fitted_to(UNSEEN, "bars")
    network = model.trainable_copy()
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(network(UNSEEN / np.float32(255)) ** 2)
    (module(planes(UNSEEN))["logits"] ** 2).sum().backward()
    found = tape.gradient(loss, network.trainable_weights)
    for ours, theirs in zip(found, module.head.parameters(), strict=True):
        assert_close(ours, theirs.grad.numpy(), 1e-3)


def test_a_module_that_cannot_be_exported_is_only_tuned(program):
    class Branching(program.Watcher):
        def forward(self, scans):
            logits = super().forward(scans)["logits"]
            return logits if scans.sum() >= 0 else -logits

    (module := Branching()).load_state_dict(program.build().state_dict())
    options = {"input_range": (0, 255), "turns": True, "out": "run", "verbose": False}
    with pytest.raises(InputError, match=r"does not apply, as .* cannot export it to ONNX"):
        tfinv.fix(module, *bars(), remedy="views", **options)
    assert not Path("run").exists()
