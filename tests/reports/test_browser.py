"""Pages in a real browser: the system's chromium, driven by Playwright, on local files."""

import shutil

import numpy as np
import pandas as pd
import pytest

import lowcit
from tests.cases import wide_table

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed.")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [
    pytest.mark.skipif(CHROMIUM is None, reason="No chromium is on the PATH."),
    # With several workers, this keeps the tests together, so that one browser serves them all.
    pytest.mark.xdist_group("browser"),
]

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 740}
A4_TEXT = {"width": 680, "height": 1009}
"""In pixels, within the margins."""
ODD = '</script><img src=x onerror="document.title=1"> Größe'
LONG = "how_satisfied_are_you_with_" * 4
KINDS = ["result", "pag", "stability", "wide"]


@pytest.fixture(scope="module")
def views():
    steps = np.random.default_rng(0).normal(size=(1000, 5))
    chain = pd.DataFrame(steps.cumsum(axis=1), columns=["age", ODD, "wage", LONG, "rent"])
    knowledge = lowcit.Knowledge(tiers=[["age"], [ODD]])
    return {
        "result": lowcit.learn(chain, knowledge=knowledge),
        "pag": lowcit.learn_pag(chain, knowledge=knowledge),
        "stability": lowcit.stability(chain, resamples=3, knowledge=knowledge, n_jobs=1),
        "wide": lowcit.learn(wide_table(500, 50)[0].add_prefix("measure ")),
    }


@pytest.fixture(scope="module")
def files(views, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for kind, view in views.items():
        (folder / f"{kind}.html").write_text(view.to_html())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lowcit.reports.pages._LONG", 0)
        (folder / "long.html").write_text(views["wide"].to_html())
    return folder


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, files):
    """Opens a page, which must raise no error and ask for no other file."""
    pages = []
    errors = []
    requests = []

    def open_page(kind, viewport=DESKTOP, **options):
        page = browser.new_page(viewport=viewport, **options)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((files / f"{kind}.html").as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors and len(requests) == len(pages)


def label_size(page):
    """In pixels on the screen."""
    return page.evaluate("10 * document.querySelector('.box text').getScreenCTM().a")


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_a_search_shows_a_column_with_its_neighbours_and_evidence(visit, views):
    page = visit("wide")
    page.fill("#search", "MEASURE X1")
    assert page.inner_text("#status") == "11 columns match."
    assert page.inner_text("#chosen h3") == "measure x1"
    page.click("#matches button:text-is('measure x12')")
    neighbours = set(views["wide"].dag.to_undirected()["measure x12"])
    assert set(page.locator("#chosen .neighbours .name").all_inner_texts()) == neighbours
    assert page.locator("#chosen .link").count() == len(neighbours)
    assert set(page.locator(".box.near").all_text_contents()) == {"measure x12", *neighbours}
    assert "read as a measurement" in page.inner_text("#chosen")
    playwright.expect(page.locator(".box.chosen")).to_be_in_viewport()

    page.fill("#search", "absent")
    assert "No column" in page.inner_text("#status") and not page.inner_text("#chosen")
    assert not page.locator(".focused").count()


@pytest.mark.parametrize("kind", KINDS[:3])
def test_users_text_stays_text_in_the_script_too(visit, kind):
    page = visit(kind)
    title = page.title()
    page.fill("#search", "<img src=x")
    assert page.inner_text("#chosen h3") == ODD
    page.click(".box:has-text('wage')")
    assert page.input_value("#search") == "wage" and ODD in page.inner_text("#chosen")
    page.fill("#search", "e")
    assert ODD in page.locator("#matches button").all_inner_texts()
    assert page.title() == title and not page.locator("img").count()


def test_the_picture_zooms_and_is_dragged(visit):
    page = visit("wide")
    start = label_size(page)
    for _ in range(2):
        page.click("#zoom-in")
    assert label_size(page) > 1.5 * start

    frame = page.locator("#frame")
    frame.hover()
    box = frame.bounding_box()
    left = frame.evaluate("frame => frame.scrollLeft")
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 - 100, box["y"] + box["height"] / 2, steps=4)
    page.mouse.up()
    assert frame.evaluate("frame => frame.scrollLeft") == pytest.approx(left + 100, abs=5)

    page.click("#zoom-fit")
    assert frame.evaluate("f => f.scrollWidth <= f.clientWidth && f.scrollHeight <= f.clientHeight")


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_reads_on_a_phone_and_prints_whole(visit, kind):
    page = visit(kind, PHONE, color_scheme="dark")
    assert not overflows(page) and label_size(page) > 10.5
    ink, paper = brightness(page, "body", "color"), brightness(page, "body", "backgroundColor")
    assert paper < 60 and ink > 200 and brightness(page, ".box text", "fill") > 200
    assert brightness(page, ".box rect", "fill") < 80

    page.click("#zoom-in")
    page.set_viewport_size(A4_TEXT)
    page.emulate_media(media="print")
    assert not overflows(page) and brightness(page, "body", "color") < 60
    cut = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).length"
    assert not page.locator("td, th, article, #frame").evaluate_all(cut)
    assert page.locator(".sheet:visible").count() >= (2 if kind == "wide" else 0)


def brightness(page, selector, part):
    colour = page.locator(selector).first.evaluate(f"one => getComputedStyle(one).{part}")
    return np.mean([int(level) for level in colour.removeprefix("rgb(").rstrip(")").split(",")])


def test_a_long_page_lays_out_a_row_when_a_reader_goes_to_it(visit):
    page = visit("long")
    page.locator("#column-40 .why").first.click()
    row = page.locator("tr:target")
    playwright.expect(row).to_be_in_viewport()
    playwright.expect(row).to_contain_text("measure x40", use_inner_text=True)
    heading = page.locator("thead th").last.bounding_box()
    assert row.locator("td").last.bounding_box()["x"] == pytest.approx(heading["x"], abs=1)


def test_a_page_reads_with_scripts_off(visit, views):
    page = visit("wide", PHONE, java_script_enabled=False)
    assert page.locator("#search").is_hidden() and page.locator("#zoom-in").is_hidden()
    assert page.locator("#links tbody tr:visible").count() == len(views["wide"].edges)
    assert page.locator(".box text").first.bounding_box()["height"] >= 12
    page.click(".box:has(text:text-is('measure x12'))")
    assert page.inner_text(":target h3") == "measure x12"
    page.locator(":target .why").first.click()
    assert "measure x12" in page.inner_text("tr:target th")
