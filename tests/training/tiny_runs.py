"""Runs that take a moment, and what the tests read of them."""

import csv

import numpy as np
import pytest
from support import TINY

import tfinv
from tfinv.training.fit import Fitting


def train(out, preset="mlp", **changes):
    defaults = {"data": "digits", "limit": 60, "epochs": 1, "batch_size": 20, "verbose": False}
    options = {**TINY.get(str(preset), {}), **changes.pop("options", {})}
    return tfinv.train(preset, out=out, options=options, **{**defaults, **changes})


def weights(run):
    return np.concatenate([weight.ravel() for weight in tfinv.load(run).model.get_weights()])


def history(run):
    with (run.path / "history.csv").open() as file:
        rows = csv.DictReader(file)
        return [{key: float(value) for key, value in row.items() if value} for row in rows]


def interrupt_in_epoch(monkeypatch, epoch):
    real = Fitting.epoch_batches

    def interrupted(self, number):
        if number == epoch:
            monkeypatch.setattr(Fitting, "epoch_batches", real)
            raise KeyboardInterrupt
        return real(self, number)

    monkeypatch.setattr(Fitting, "epoch_batches", interrupted)
    return pytest.raises(KeyboardInterrupt)
