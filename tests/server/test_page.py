"""The front page, in a real browser."""

import base64
import shutil
import signal
from dataclasses import asdict

import keras
import numpy as np
import pytest
from PIL import Image, ImageOps
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

import tfinv
from tfinv.data.feeding.edges import fitting_edge
from tfinv.data.images.image_files import decode
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.transforms.table import matrices_of
from tfinv.transforms.warp import warp

DROP = """
const data = new DataTransfer();
data.items.add(new File([Uint8Array.from(atob(arguments[1]), c => c.charCodeAt())], arguments[0]));
document.body.dispatchEvent(new DragEvent("drop", {dataTransfer: data, bubbles: true}));
"""
SLIDE = """
for (const [name, value] of Object.entries(arguments[0])) {
  const control = document.forms[0][name];
  control[control.type === "checkbox" ? "checked" : "value"] = value;
}
document.forms[0].dispatchEvent(new Event("input"));
"""
PREPARE = """
const [encoded, preprocessing] = arguments;
const {readPicture} = await import("/picture.js"), {toCanvas} = await import("/pixels.js");
const picture = await readPicture(new Blob([Uint8Array.from(atob(encoded), c => c.charCodeAt())]));
return [...toCanvas(picture, preprocessing, false).values];
"""
MOVE = """
const [shape, values, pad, moves] = arguments, [height, width, channels] = shape;
const {fittingEdge, warp} = await import("/pixels.js");
const image = {height, width, channels, values: Float32Array.from(values)};
const edge = fittingEdge(image, pad);
return [edge, moves.map(move => [...warp(image, move, edge).values])];
"""
AT_REST = {"dx": 0, "dy": 0, "degrees": 0, "scale": 1, "turns": 0, "mirror": False}


class Page:
    def __init__(self, browser):
        self.browser = browser

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def in_card(self, name, selector):
        card = self.browser.find_element("xpath", f"//article[.//h2='{name}']")
        return card.find_elements("css selector", selector)

    def wait(self, is_done):
        WebDriverWait(self.browser, 60, 0.05).until(lambda _: is_done())

    def wait_for_text(self, selector, text):
        self.wait(lambda: any(text in found for found in self.texts(selector)))

    def wait_for_answers(self):
        self.wait(lambda: self.all("#models[aria-busy=false] article"))

    def drop(self, path):
        self.browser.execute_script(DROP, path.name, base64.b64encode(path.read_bytes()).decode())

    def guesses(self, name):
        shown = zip(self.in_card(name, ".class"), self.in_card(name, "progress"), strict=True)
        return {label.text: bar.get_property("value") for label, bar in shown}


@pytest.fixture
def page(browser, server):
    browser.get(server.url)
    opened = Page(browser)
    opened.wait_for_answers()
    browser.get_log("browser")
    return opened


@pytest.fixture
def photo(tmp_path, random):
    path = tmp_path / "<i>photo.png"
    Image.fromarray(random.integers(0, 256, (4, 5, 4), "uint8")).resize((37, 29)).save(path)
    return path


def moved(canvas, moves, edge):
    amounts = {
        "translate": [(move["dx"], move["dy"]) for move in moves],
        "rotate": [move["degrees"] for move in moves],
        "upscale": [move["scale"] for move in moves],
        "flip": [int(move["mirror"]) for move in moves],
        "turns": [move["turns"] for move in moves],
    }
    return warp(np.stack([canvas] * len(moves)), matrices_of(amounts), "bilinear", edge)


def expected(model, path, moves):
    """Returns the probabilities for an image file, moved by tfinv's own transforms."""
    images = decode(path, model.file_form())[None]
    fitted = model.fitted_to(images, "the image")
    edge, _ = fitting_edge(images, fitted.preprocessing.pad)
    canvases = moved(fitted.preprocessing(images)[0], moves, edge)
    return fitted.task.probabilities(fitted.score(canvases))


def test_the_page_shows_what_the_models_make_of_a_moved_image(page, models, photo):
    page.browser.execute_script(DROP, "notes.txt", "AAAA")
    page.wait_for_text("#message", "notes.txt is not an image")
    page.drop(photo)
    page.wait_for_text("#file-name", "<i>photo.png")
    for moves in (
        AT_REST,
        {"dx": 2, "dy": -1, "degrees": 25, "scale": 1.3, "turns": 1, "mirror": True},
        {**AT_REST, "turns": 3},
    ):
        page.browser.execute_script(SLIDE, moves)
        page.wait_for_answers()
        for name, model in models.items():
            shown, (shares,) = page.guesses(name), expected(model, photo, [moves])
            named = dict(zip(model.class_names or "01", shares, strict=True))
            assert shown == pytest.approx(named, abs=2e-3)
            assert np.all(np.diff(list(shown.values())) <= 0)
    assert not page.all("#models b")
    assert page.browser.get_log("browser") == []


def test_the_curve_follows_the_slider_that_the_keyboard_is_on(page, models, photo):
    page.drop(photo)
    page.wait_for_text("#file-name", photo.name)
    # Past the file to Right, one pixel along that, and on to Down.
    keys = Keys.TAB, Keys.TAB, Keys.ARROW_RIGHT, Keys.TAB
    webdriver.ActionChains(page.browser).send_keys(*keys).perform()
    page.wait_for_answers()
    stops = [{**AT_REST, "dx": 1, "dy": down} for down in range(-16, 17)]
    at_rest, *along = expected(models["grey"], photo, [AT_REST, *stops])
    (line,), (caption,) = page.in_card("grey", ".line"), page.in_card("grey", "figcaption")
    heights = [1 - float(point.split()[1]) for point in line.get_attribute("d").split("L")]
    assert heights == pytest.approx([shares[at_rest.argmax()] for shares in along], abs=2e-3)
    assert all(shares.argmax() == at_rest.argmax() for shares in along)
    assert "holds at all 33 stops" in caption.text
    assert [label.text for label in page.in_card("grey", ".axis span")][1] == "Down"


@pytest.mark.parametrize(
    ("shape", "background", "strays", "pad", "edge"),
    [
        ((7, 9, 3), None, 0, 0, "reflect"),
        ((1, 9, 1), None, 0, 0, "reflect"),
        ((7, 9, 3), None, 0, 2, "zeros"),
        ((8, 8, 1), 0.02, 0, 0, "zeros"),
        ((8, 8, 1), 0.04, 0, 0, "replicate"),
        ((8, 8, 1), 1, 0, 1, "zeros"),
        ((6, 10, 3), (0, 0, 0.5), 8, 0, "replicate"),  # three quarters of the rim, exactly
        ((6, 8, 3), (0, 0, 0.5), 8, 0, "reflect"),
    ],
)
def test_the_edge_fits_the_picture_and_the_pixels_are_those_of_an_audit(
    browser, server, random, shape, background, strays, pad, edge
):
    if not browser.current_url.startswith(server.url):
        browser.get(server.url)
    image = random.random(shape, "float32")
    if background is not None:
        image[[0, -1]] = image[:, [0, -1]] = background
        image[[0, -1], 1 : 1 + strays // 2, -1] = 0.6
    moves = [
        AT_REST,
        {**AT_REST, "turns": 1},
        {**AT_REST, "dx": -16, "dy": 16, "degrees": -140, "scale": 0.5},
        {"dx": 2, "dy": -1, "degrees": 25, "scale": 1.3, "turns": 3, "mirror": True},
    ]
    chosen, pixels = browser.execute_script(MOVE, shape, image.ravel().tolist(), pad, moves)
    assert chosen == fitting_edge(image[None], pad)[0] == edge
    assert np.ravel(pixels) == pytest.approx(np.ravel(moved(image, moves, edge)), abs=1e-5)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_webp_is_turned_and_resized_as_in_training(browser, server, photo, orientation):
    if not browser.current_url.startswith(server.url):
        browser.get(server.url)
    path, exif = photo.with_suffix(".webp"), Image.Exif()
    exif[0x0112] = orientation
    with Image.open(photo) as image:
        image.convert("RGB").save(path, exif=exif, lossless=True)
    with Image.open(path) as image:
        assert ImageOps.exif_transpose(image).size == ((37, 29) if orientation < 5 else (29, 37))
    preprocessing = Preprocessing((6, 8), 3, 0, "crop", resampling="bicubic")
    encoded = base64.b64encode(path.read_bytes()).decode()
    prepared = browser.execute_script(PREPARE, encoded, asdict(preprocessing))
    assert prepared == pytest.approx(decode(path, preprocessing.form).ravel(), abs=2e-3)


def test_a_server_that_is_slow_gone_and_back_shows_and_leaves_no_old_answer(page, server, photo):
    def set_reachable(is_reachable):
        page.browser.set_network_conditions(offline=not is_reachable, latency=0, throughput=-1)

    assert page.texts("#connection") == [""]
    server.process.send_signal(signal.SIGSTOP)
    try:
        page.drop(photo)
        page.wait_for_text("#file-name", photo.name)
        assert set(page.texts(".verdict")) == {"Waiting for the answer…"}
        assert not page.all("#models li")
        assert {line.get_attribute("d") for line in page.all(".line")} == {""}
        page.wait_for_text("#connection", "slow")
        set_reachable(False)
    finally:
        server.process.send_signal(signal.SIGCONT)
    try:
        page.wait_for_text("#connection", "does not answer")
        page.browser.execute_script(SLIDE, {"degrees": 7})
        page.wait(lambda: set(page.texts(".verdict")) == {"No answer: the server is gone."})
    finally:
        set_reachable(True)
    page.wait_for_text("#connection", "The server is back.")
    page.wait_for_answers()
    assert len(page.guesses("grey")) == 3


def test_a_model_that_is_replaced_under_its_number_shows_no_change_and_fits_a_phone(
    page, server, tmp_path
):
    names = ["Staffordshire bullterrier, Staffordshire bull terrier", "x" * 60]

    def export_one_that_says(index):
        """It gives that class while any ink is in view, and else the other."""
        layers = [keras.Input((4, 4, 1)), keras.layers.Flatten(), keras.layers.Dense(2)]
        network, towards = keras.Sequential(layers), np.eye(2)[index]
        network.set_weights([np.tile(100 * towards, (16, 1)), 0.01 * (1 - towards)])
        tfinv.export(tfinv.load(network, pad=1, class_names=names), tmp_path / str(index))
        return tmp_path / str(index)

    folder = export_one_that_says(0).rename(server.root / "again")
    try:
        page.all("[name=invert]")[0].click()  # so that the picture is bright up to its edges
        page.wait_for_text(".verdict", names[0])
        shutil.copytree(export_one_that_says(1), folder, dirs_exist_ok=True)
        page.wait_for_text(".verdict", names[1])
        assert page.in_card("again", ".verdict")[0].text == names[1]
        page.wait_for_answers()
        # Only the shifts from -2 to 2 leave either column within the padding in view.
        assert "changes at 28 of 33" in page.in_card("again", "figcaption")[0].text
        page.browser.execute_script(SLIDE, {"dx": 4})
        assert page.in_card("again", ".verdict")[0].text == f"{names[0]}, was {names[1]}"
        page.all("#reset")[0].click()

        screen = {"width": 390, "height": 700, "deviceScaleFactor": 1, "mobile": True}
        page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        answer, controls = page.all("figure")[0].rect, page.all("#controls")[0].rect
        assert answer["y"] + answer["height"] <= controls["y"] <= 700 - controls["height"] + 1
        too_wide = "return [...arguments[0]].filter(e => e.scrollWidth > e.clientWidth).length"
        assert not page.browser.execute_script(too_wide, page.all("html, article, .class"))
    finally:
        page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
        shutil.rmtree(folder)
