"""The matrix: real tools write tiny models and data sets, and tfinv must give their answers.

A test names its row by the mark `opens`. The outcomes go to `build/matrix`, one file for each test
file, and scripts/what_opens.py makes the manual's table from them.
"""

import json
from collections import defaultdict

import pytest

_rows = defaultdict(list)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if (mark := item.get_closest_marker("opens")) and (call.when == "call" or not report.passed):
        row = {"remark": "", **mark.kwargs, **dict(item.user_properties)}
        _rows[item.path.stem].append(row | {"outcome": report.outcome})
    return report


def pytest_sessionfinish(session):
    folder = session.config.rootpath / "build" / "matrix"
    for name, rows in _rows.items():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.json").write_text(json.dumps(rows, indent=1))
