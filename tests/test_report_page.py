"""The report in a real browser: on a desk, on a phone, in the dark, by keyboard and on paper."""

import pytest
from selenium.webdriver.common.keys import Keys

import tfinv


@pytest.fixture(scope="module")
def report(trained, tmp_path_factory):
    models = {"a model with a rather long name": trained("mlp"), "cnn": trained("cnn")}
    options = {"translate": 4, "rotate": 40, "per_class": True, "skip": "worst", "verbose": False}
    return tfinv.evaluate(models, limit=300, **options).save(tmp_path_factory.mktemp("report"))


@pytest.fixture
def opened(browser, report):
    def open_as(width=1280, media="screen", scheme="light"):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"media": media, "features": features}
        )
        browser.get(report.as_uri())
        return browser

    return open_as


def of_each(browser, selector, expression):
    script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
    return browser.execute_script(script, selector)


def test_the_first_screen_has_the_verdict_the_table_a_picture_and_the_command(opened):
    browser = opened()
    for part in (".lead", ".opening table", ".opening figure", ".next pre"):
        assert max(of_each(browser, part, "e.getBoundingClientRect().bottom")) < 800, part
    first_screen = " ".join(of_each(browser, ".lead, .opening, .next, .findings", "e.innerText"))
    assert "PTop1" not in first_screen
    assert "MCS" not in first_screen
    assert all(of_each(browser, "img", "e.naturalWidth"))


def test_nothing_is_cut_on_a_phone_or_on_paper(opened):
    assert of_each(opened(390), "html", "e.scrollWidth <= e.clientWidth") == [True]
    assert set(of_each(opened(390), ".scroll", "e.scrollWidth <= e.clientWidth")) == {True}
    assert max(of_each(opened(390), ".metrics td", "e.getBoundingClientRect().right")) <= 390
    closed_tables = "details:not([open]) table"
    assert set(of_each(opened(), closed_tables, "e.checkVisibility()")) == {False}
    paper = opened(700, "print", "dark")
    assert set(of_each(paper, closed_tables, "e.checkVisibility()")) == {True}
    assert max(of_each(paper, "table", "e.getBoundingClientRect().right")) <= 700
    assert of_each(paper, "body", "getComputedStyle(e).backgroundColor") == ["rgb(255, 255, 255)"]


def test_it_is_dark_in_the_dark_and_the_contents_work_by_keyboard(opened):
    browser = opened(scheme="dark")
    assert of_each(browser, "body", "getComputedStyle(e).backgroundColor") == ["rgb(20, 23, 26)"]
    links = browser.find_elements("css selector", "nav a")
    assert [link.text for link in links] == of_each(browser, "h2[id]", "e.innerText")
    links[-1].send_keys(Keys.ENTER)
    assert of_each(browser, ":target", "e.innerText") == ["Method"]
