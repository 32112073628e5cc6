"""Every kind of report on a phone: each cell of each table is on the screen, under its heading."""

from dataclasses import replace

import pytest
from released.probes import V2

import tfinv
from tfinv.results.record import ComparisonOutcome

WIDTH = 390
LONG_NAME = "efficientnet_b0_antialiased_fine_tuned_on_everything"
FAULTS = """
document.querySelectorAll("details").forEach(each => each.open = true);
const faults = [];
const cells = [...document.querySelectorAll("td, th")].filter(e => e.checkVisibility());
for (const cell of cells) {
  const {left, right} = cell.getBoundingClientRect();
  const heading = cell.closest("table").rows[0].cells[cell.cellIndex].getBoundingClientRect();
  const isCut = right > cell.closest(".scroll").getBoundingClientRect().right + 1;
  if (isCut || right > innerWidth || cell.scrollWidth > cell.clientWidth + 1
      || Math.abs(left - heading.left) > 1) faults.push(cell.innerText);
}
return [cells.length, faults, document.documentElement.scrollWidth];
"""

pytestmark = pytest.mark.usefixtures("blank_figures")


def evaluation(trained):
    models = {f"{LONG_NAME}{n}": trained(preset) for n, preset in enumerate(["mlp", "cnn"] * 3)}
    ranges = {"translate": 1, "rotate": 10, "scale": (0.9, 1.1), "flip": True, "turns": True}
    more = {"per_class": True, "misclassified": True, "grid": 2, "skip": "map gallery layers"}
    return tfinv.evaluate(models, limit=40, verbose=False, **ranges, **more)


def study(_):
    results = tfinv.Results.load(V2 / "study")
    tested = (f"{LONG_NAME} < cnn", "does not hold", "-12.34 points", "-20.00 to -4.68 points")
    results.record.study.claims[0].comparisons.append(ComparisonOutcome(*tested, "paired"))
    return results


def repair(_):
    results = tfinv.Results.load(V2 / "repair")
    record = results.record.repair
    lost = replace(record.attempts[0], lost_because="it lost more accuracy than is allowed")
    results.record.repair = replace(record, attempts=(*record.attempts, lost))
    return results


REPORTS = {
    "audit": lambda _: tfinv.Results.load(V2 / "audits" / "default"),
    "evaluate": evaluation,
    "gti": lambda trained: tfinv.gti({LONG_NAME: trained("mlp")}, verbose=False),
    "inspect": lambda trained: tfinv.inspect({LONG_NAME: trained("cnn")}, verbose=False),
    "study": study,
    "repair": repair,
}


@pytest.mark.filterwarnings("ignore:.*near chance")  # the models are barely trained
@pytest.mark.parametrize("kind", REPORTS)
def test_no_column_is_off_the_screen(kind, trained, browser, tmp_path):
    screen = {"width": WIDTH, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(REPORTS[kind](trained).save(tmp_path).as_uri())
    cell_count, faults, page_width = browser.execute_script(FAULTS)
    assert cell_count
    assert faults == []
    assert page_width <= WIDTH
