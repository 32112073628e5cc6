"""A task is one class in one table. Its models then get figures, a verdict and a report."""

import json

from support import run_python

# Metrics are gathered from the table as tfinv is imported, so this needs a process of its own.
PROGRAM = """
import json, sys
import numpy as np
from tfinv.tasks.table import TASKS
from tfinv.tasks.task import Metric, Task

class Masks(Task):
    name, outputs = "masks", ("mask",)
    metrics = {
        "changed": Metric(
            "Changed",
            "how often the mask changes",
            lambda task, batch: (task.decode(batch.after) != task.decode(batch.before)).any((1, 2)),
            better="lower",
            unchanged=0,
            fragile_from=0.1,
        )
    }

    @classmethod
    def recognise(cls, sample):
        return "mask" if all(np.ndim(x) == 3 for x in sample.by_batch_size.values()) else None

    def decode(self, outputs):
        return outputs > 0.5

    def map_back(self, outputs, amounts):
        is_mirrored = amounts.get("flip", np.zeros(1))[:, None, None]
        return np.where(is_mirrored, outputs[..., ::-1], outputs)

TASKS.insert(0, Masks)

import tfinv

models = {"exact": lambda x: x[..., 0], "lopsided": lambda x: np.roll(x[..., 0], 1, axis=2)}
images = np.random.default_rng(0).random((40, 8, 8))
results = tfinv.evaluate(models, images, flip=True)
try:
    tfinv.fix(models["lopsided"], images, flip=True)
except tfinv.InputError as error:
    refusal = str(error)

def refusal_of(verb, *arguments, **options):
    try:
        verb(*arguments, verbose=False, **options)
    except tfinv.InputError as error:
        return str(error)

labelled = (models["exact"], images, np.arange(40) % 2)
extras = [{"joint": (2, 2)}, {"misclassified": True}, {"per_class": True}]
is_light = lambda x: np.stack([x.mean(axis=(1, 2, 3)), 1 - x.mean(axis=(1, 2, 3))], axis=1)
print(json.dumps({
    "extras": [refusal_of(tfinv.evaluate, *labelled, **extra) for extra in extras],
    "requirements": [
        refusal_of(tfinv.audit, models["exact"], images, require="ptop1<0.1"),
        refusal_of(tfinv.audit, is_light, images, require="changed<0.1"),
    ],
    "rows": {row["model"]: [row["metric"], row["value"]] for row in results.rows},
    "verdict": results.about["verdict"],
    "misses": results.misses("changed<0.5"),
    "page": results.save(sys.argv[1]).read_text("utf-8"),
    "refusal": refusal,
}))
"""


def test_a_new_task_is_recognised_mapped_back_and_judged(tmp_path):
    found = json.loads(run_python(PROGRAM, tmp_path))
    assert found["rows"] == {"exact": ["changed", 0], "lopsided": ["changed", 1]}
    assert found["verdict"] == {"exact": "stable", "lopsided": "fragile"}
    assert [miss.split()[0] for miss in found["misses"]] == ["lopsided"]
    assert "From 10% on, that counts as fragile" in found["page"]
    assert "gives masks, and this takes a classifier" in found["refusal"]
    assert all("gives masks, and this takes a classifier" in each for each in found["extras"])
    of_masks, of_classes = found["requirements"]
    assert of_masks == "ptop1 will not be measured. Choose from: changed."
    assert of_classes.startswith("changed will not be measured.")
