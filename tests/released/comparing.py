"""Compares what today's code gives with what a release stored. Later code may add to it."""

import json

import pytest

_ROW_NAME = "experiment model transform range metric class subset against layer"


def stored(path):
    return json.loads(path.read_text("utf-8"))


def assert_holds(actual, released, where=""):
    """Compares nested values, to within another CPU's rounding. A dict may have gained keys."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert key in actual, f"{where} lost {key}"
            assert_holds(actual[key], value, f"{where}/{key}")
    elif isinstance(released, list):
        assert len(actual) == len(released), where
        for index, value in enumerate(released):
            assert_holds(actual[index], value, f"{where}/{index}")
    else:
        assert actual == pytest.approx(released, abs=2e-4), where


def by_name(rows):
    return {tuple(map(row.get, _ROW_NAME.split())): row for row in rows}


def without_digest(attributes):
    """A run's `configuration` only has to be that of its other seeds."""
    return {key: value for key, value in attributes.items() if key != "card.configuration"}


def run_files(study):
    """Returns when each file of a study's runs was written, but for what measuring adds."""
    files = (study / "runs").glob("*/*")
    return {path: path.stat().st_mtime_ns for path in files if path.name != "measured.json"}
