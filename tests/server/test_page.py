"""The front page, in a real browser."""

import base64
import re
import shutil
import signal
from dataclasses import replace

import keras
import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

import tfinv
from tfinv.api.predict import predict_files
from tfinv.data.feeding.edges import fitting_edge
from tfinv.data.images.image_files import decode
from tfinv.loading.input_spec import InputSpec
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
# Answers in the server's place, as a proxy does, all requests for at least so many images.
INTERCEPT = """
const [least, status, content] = arguments, timeout = AbortSignal.timeout;
window.realFetch ??= fetch;
window.fetch = (path, options) => {
  const isJson = typeof options.body === "string";
  const images = isJson ? JSON.parse(options.body).instances.length : 0;
  if (!options.body || images < least) return realFetch(path, options);
  if (status === "reset") return Promise.reject(new TypeError());
  if (status !== "silence") return Promise.resolve(new Response(content, {status}));
  const {signal} = options;
  return new Promise((_, reject) => (signal.onabort = () => reject(signal.reason)));
};
if (status === "silence") AbortSignal.timeout = (time) => timeout(time < 60000 ? time : 1000);
"""
STOP_INTERCEPTING = "window.fetch = realFetch"
TOUCH = "document.forms[0][arguments[0]].dispatchEvent(new Event('input', {bubbles: true}))"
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

    def choose(self, path):
        """Goes through the file input, and waits for the answers."""
        self.browser.execute_script("document.getElementById('file-name').textContent = ''")
        self.all("#file")[0].send_keys(str(path))
        self.wait_for_text("#file-name", path.name)
        self.wait_for_answers()

    def touch(self, slider, **controls):
        self.browser.execute_script(SLIDE, controls)
        self.browser.execute_script(TOUCH, slider)
        self.wait_for_answers()

    def text_in(self, name, selector):
        """Returns only what is visible."""
        return " ".join(element.text for element in self.in_card(name, selector))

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


@pytest.fixture
def serve(page, server, tmp_path):
    """Adds models to the open page, each by its name, and takes them away after the test."""
    names = []

    def add(**models):
        for name, model in models.items():
            tfinv.export(model, tmp_path / name)
            (tmp_path / name).rename(server.root / name)
            names.append(name)
        page.wait(lambda: set(names) <= set(page.texts("h2")))
        page.wait_for_answers()

    yield add
    for name in names:
        shutil.rmtree(server.root / name)
        server.wait_for(name, {})


def seeing_ink(columns, repaired_for=None, weight=100, names=("ink", "none")):
    """Returns a model of 20x20 pixels that gives its first class if ink is in these columns."""
    layers = [keras.Input((20, 20, 1)), keras.layers.Flatten(), keras.layers.Dense(len(names))]
    network, kernel = keras.Sequential(layers), np.zeros((20, 20, len(names)))
    kernel[:, columns, 0] = weight
    network.set_weights([kernel.reshape(400, -1), weight / 10 * np.eye(len(names))[1]])
    model = tfinv.load(network, class_names=names)
    return replace(model, card=replace(model.card, repaired_for=repaired_for))


def stroke(path, paper=0, ink=255):
    """Saves an upright line in column 10 of 20."""
    pixels = np.full((20, 20), paper, "uint8")
    pixels[6:14, 10] = ink
    Image.fromarray(pixels).save(path)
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
    page.wait_for_text("#message", "notes.txt: The file cannot be read: not a JPEG")
    page.wait_for_answers()
    assert all("400 (Bad Request)" in line["message"] for line in page.browser.get_log("browser"))
    page.drop(photo)
    page.wait_for_text("#file-name", "<i>photo.png")
    assert page.texts("#message") == [""]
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


def test_a_file_that_is_edited_and_chosen_again_is_read_again(page, models, tmp_path):
    answers = []
    for paper, ink in ((0, 255), (255, 0)):
        path = stroke(tmp_path / "same.png", paper, ink)
        page.choose(path)
        (shares,) = expected(models["grey"], path, [AT_REST])
        answers.append(page.guesses("grey"))
        named = dict(zip(models["grey"].class_names, shares, strict=True))
        assert answers[-1] == pytest.approx(named, abs=2e-3)
    assert answers[0] != pytest.approx(answers[1], abs=1e-2)


@pytest.mark.filterwarnings("ignore:The 16-bit and float files")  # floats are black for "scaled"
def test_every_kind_of_file_gets_the_answer_of_predict(page, serve, server, tmp_path, random):
    network = keras.Sequential(
        [keras.Input((6, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(3)]
    )
    network.set_weights([random.normal(0, 0.3, (144, 3)), np.zeros(3)])
    serve(scaled=tfinv.load(network, resize="crop", pixel_range=(100, 5000)))
    levels = random.random((5, 7, 3)).repeat(4, 0).repeat(4, 1)
    colour, exif = Image.fromarray((255 * levels).astype("uint8")), Image.Exif()
    exif[0x0112] = 7
    Image.fromarray((4095 * levels[..., 0]).astype("uint16")).save(tmp_path / "12 bits.png")
    Image.fromarray(levels[..., 0].astype("float32")).save(tmp_path / "floats.tiff")
    colour.save(tmp_path / "lying.webp", exif=exif, lossless=True)
    colour.convert("CMYK").save(tmp_path / "inks.jpg")
    colour.resize((1500, 1100)).save(tmp_path / "large.jpg")
    files = [*sorted(tmp_path.glob("*.*g")), tmp_path / "floats.tiff", tmp_path / "lying.webp"]
    assert len(files) == 5
    for path in files:
        page.choose(path)
        for name in ("grey", "scaled"):
            (row,) = predict_files(server.root / name, [path], False, InputSpec())
            shown = page.guesses(name)
            assert page.text_in(name, ".verdict") == row["class_name"]
            assert list(shown.values()) == pytest.approx(
                sorted(row["probabilities"])[::-1], abs=1e-3
            )


def test_a_file_over_the_limit_is_named_and_leaves_no_old_answer(page, tmp_path):
    Image.new("RGB", (700, 700)).save(tmp_path / "large.bmp")
    page.choose(tmp_path / "large.bmp")
    assert (
        page.all("#message")[0].text == "large.bmp: The file is over the server's limit of 1 MiB."
    )
    assert not page.all("#models li")
    assert not any(canvas.is_displayed() for canvas in page.all("article canvas"))


@pytest.mark.parametrize(
    ("status", "content", "words"),
    [
        (502, "<html>Bad Gateway</html>", "gave status 502."),
        (500, '{"error": "<b>It broke.</b>"}', "<b>It broke.</b>"),
        (404, "", "gave status 404."),
        (503, '{"error": "The queue is full."}', "The queue is full."),
        (200, "<html>Please log in</html>", "What came back holds no"),
        (200, '{"pixels": [], "predictions": []}', "drops the header Tfinv-Load-Id."),
        ("reset", "", "The connection failed."),
        ("silence", "", "The server gave none in 60 seconds."),
    ],
)
def test_a_failed_request_shows_why_until_one_succeeds(page, models, photo, status, content, words):
    page.browser.execute_script(INTERCEPT, 2, status, content)
    page.browser.execute_script(TOUCH, "dy")
    page.wait(lambda: words in page.text_in("grey", "figcaption"))
    assert page.text_in("grey", "figcaption").startswith("No curve.")
    assert page.text_in("grey", ".verdict") in models["grey"].class_names

    page.browser.execute_script(INTERCEPT, 0, status, content)
    page.drop(photo)
    page.wait(lambda: words in page.text_in("grey", ".verdict"))
    assert not page.all("#models li, #models b")

    page.browser.execute_script(STOP_INTERCEPTING)
    page.wait_for_answers()
    assert "33 stops" in page.text_in("grey", "figcaption")
    assert not page.all(".failed")
    assert not any(page.texts(".problem"))


def test_a_refused_curve_is_asked_for_again_only_after_a_move(page):
    page.browser.execute_script(INTERCEPT, 2, 413, "<html>Too large</html>")
    page.touch("dy")
    assert "status 413: the request is too large" in page.text_in("grey", "figcaption")
    page.browser.execute_script(STOP_INTERCEPTING)
    page.touch("dy", dy=1)
    assert "33 stops" in page.text_in("grey", "figcaption")


def test_the_repaired_range_is_marked_and_counted_for_a_repair_and_its_original(
    page, serve, tmp_path
):
    def ends_and_frame(name):
        least, _, most = (label.text for label in page.in_card(name, ".axis span"))
        path = page.in_card(name, ".repaired")[0].get_attribute("d")
        return least, most, [float(x) for x in re.findall(r"[MH]([\d.]+)", path)[:2]]

    assert not page.all("[name=zoom]")[0].is_displayed()
    ranges = {"translate": "15%", "rotate": 12.5, "scale": [1, 3], "shear": 5, "unheard_of": 2}
    serve(before=seeing_ink(slice(9, 12)), after=seeing_ink(slice(7, 14), ranges))
    page.choose(stroke(tmp_path / "stroke.png"))
    assert page.text_in("before", ".within") == (
        "In the range of “after”, -3 to 3 px, the prediction changes at 4 of 7 stops."
    )
    assert page.text_in("after", ".within") == (
        "In its repaired range, -3 to 3 px, the prediction holds at all 7 stops."
    )
    assert "changes at 6 of 13 stops" in page.text_in("after", ".count")
    assert ends_and_frame("before") == ends_and_frame("after") == ("-6 px", "6 px", [0.25, 0.75])
    assert (page.text_in("grey", ".within"), ends_and_frame("grey")[2]) == ("", [])

    page.touch("degrees")
    assert ends_and_frame("after") == ("-25°", "25°", [0.25, 0.75])
    assert "-12.5 to 12.5°, the prediction holds at all 15 stops" in page.text_in(
        "after", ".within"
    )
    page.touch("turns")
    assert page.text_in("after", ".within") == "It was not repaired for this move."
    for degrees in (12, 13):
        page.touch("dx", degrees=degrees)
        assert ("Another control is outside" in page.text_in("after", ".within")) == (degrees > 12)

    page.touch("dx", zoom=False)
    assert ends_and_frame("after") == ("-16 px", "16 px", [13 / 32, 19 / 32])
    page.touch("scale")
    assert ends_and_frame("after") == ("0.5×", "3×", [0.2, 1])  # noqa: RUF001
    assert page.browser.get_log("browser") == []


def test_a_curve_that_is_flat_at_zero_is_not_called_steady(page, serve, tmp_path):
    names = [f"class {number}" for number in range(300)]
    serve(narrow=seeing_ink(slice(9, 12)), unsure=seeing_ink([], weight=0.1, names=names))
    page.choose(stroke(tmp_path / "stroke.png"))
    page.touch("dy", dx=5)
    assert page.text_in("narrow", ".count") == (
        "Along the whole slider, the prediction is lost at all 33 stops. Confidence in “ink” stays "
        "at 0%. The other controls have changed it already."
    )
    assert page.text_in("unsure", ".count").endswith("at 0%. The model is unsure all along.")
    assert "flat" not in page.texts(".lead")[0]


def test_ink_on_paper_points_to_invert_which_makes_the_paper_black(page, models, photo, tmp_path):
    (hint,) = page.all("#hint")
    assert not hint.text
    page.choose(stroke(tmp_path / "paper.png", paper=170, ink=0))
    assert hint.text.endswith("tick Invert.")
    page.touch("dx", invert=True)
    assert not hint.text
    light_on_black = stroke(tmp_path / "black.png")
    (shares,) = expected(models["grey"], light_on_black, [AT_REST])
    assert list(page.guesses("grey").values()) == pytest.approx(sorted(shares)[::-1], abs=2e-3)
    page.choose(light_on_black)
    assert hint.text.endswith("untick it.")
    page.touch("dx", invert=False)
    for other in (photo, stroke(tmp_path / "chalk.png", paper=128, ink=255)):
        page.choose(other)
        assert not hint.text


@pytest.mark.parametrize(("width", "height"), [(600, 960), (800, 1024), (1024, 768)])
def test_on_a_tablet_two_cards_stand_side_by_side_in_view_with_the_sliders(page, width, height):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": True}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    try:
        first, second = (chart.rect for chart in page.all("svg")[:2])
        controls = page.all("#controls")[0].rect
    finally:
        page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert first["y"] == second["y"]
    assert first["x"] + first["width"] < second["x"] < width - second["width"]
    is_beside = controls["x"] + controls["width"] < first["x"]
    assert first["y"] + first["height"] < (height if is_beside else controls["y"])
    assert controls["y"] + controls["height"] <= height + 1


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
        page.wait(lambda: set(page.texts(".verdict")) == {"No answer. The server is gone."})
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
