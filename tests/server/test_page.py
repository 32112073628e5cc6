"""The front page, in a real browser."""

import base64
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from tfinv.data.image_files import decode
from tfinv.results.statistics import probabilities
from tfinv.transforms.kinds import matrices_of
from tfinv.transforms.warp import warp

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server"
)
DROP = """
const data = new DataTransfer();
data.items.add(new File([Uint8Array.from(atob(arguments[1]), c => c.charCodeAt())], arguments[0]));
document.body.dispatchEvent(new DragEvent("drop", {dataTransfer: data, bubbles: true}));
"""
SLIDE = """
for (const [name, value] of Object.entries(arguments[0])) document.forms[0][name].value = value;
document.forms[0].dispatchEvent(new Event("input"));
"""


@pytest.fixture
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    no_other_host = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in [*FLAGS.split(), no_other_host, *["--no-sandbox"] * is_root]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def test_the_page_shows_what_the_models_make_of_a_moved_image(
    server, models, browser, tmp_path, random
):
    def wait_until(selector, text):
        def is_done(_):
            is_idle = browser.find_element("id", "models").get_attribute("aria-busy") == "false"
            return is_idle and text in browser.find_element("css selector", selector).text

        WebDriverWait(browser, 60, 0.05).until(is_done)

    path = tmp_path / "<i>photo.png"
    Image.fromarray(random.integers(0, 256, (4, 5, 4), "uint8")).resize((37, 29)).save(path)
    browser.get(server.url)
    wait_until("#models", "%")
    browser.execute_script(DROP, "notes.txt", "AAAA")
    wait_until("#message", "notes.txt is not an image")
    browser.execute_script(DROP, path.name, base64.b64encode(path.read_bytes()).decode())
    wait_until("#file-name", "<i>photo.png")

    for moves in (
        {"dx": 0, "dy": 0, "degrees": 0, "scale": 1},
        {"dx": 2, "dy": -1, "degrees": 25, "scale": 1.3},
    ):
        browser.execute_script(SLIDE, moves)
        wait_until("output", f"{moves['dx']} px")
        amounts = {"rotate": [moves["degrees"]], "upscale": [moves["scale"]]}
        matrices = matrices_of({**amounts, "translate": [(moves["dx"], moves["dy"])]})
        for name, model in models.items():
            form = model.file_form()
            image = decode(path, form)[None]
            fitted = model.fitted_to(image, "the image")
            scores = fitted.score(warp(fitted.preprocessing(image), matrices))
            rows = browser.find_elements("xpath", f"//article[h2='{name}']//li")
            shown = {
                row.get_attribute("title"): row.find_element("tag name", "progress").get_property(
                    "value"
                )
                for row in rows
            }
            expected = zip(
                model.class_names or "01", probabilities(scores, "logits")[0], strict=True
            )
            assert shown == pytest.approx(dict(expected), abs=2e-3)
            assert np.all(np.diff(list(shown.values())) <= 0)
    assert not browser.find_elements("css selector", "#models b")
    assert browser.get_log("browser") == []
