"""The report of a real sweep by keyboard, by touch, on a phone, and through Back and Close."""

import shutil

import pytest
from playwright.sync_api import expect

from support import page_checks
from support.browser import opened, settled
from support.made_reports import cell, choose, close_cell, history, made_up, near, open_cell
from support.page_checks import SCREENS, clipped, faults, unfold

pytestmark = pytest.mark.xdist_group("sweep")

PHONE = SCREENS[0]
# Whether the element with the focus is in sight from corner to corner.
FOCUS_IS_CLEAR = """() => {
    const own = document.activeElement, { left, right, top, bottom } = own.getBoundingClientRect();
    return [[left + 2, top + 2], [right - 2, bottom - 2]].every(
        ([x, y]) => own.contains(document.elementFromPoint(x, y)));
}"""
WHOLE_COLUMNS = """() => [...document.querySelectorAll(".variant th + th")].filter((own) => {
    const { left, right, top } = own.getBoundingClientRect();
    return [left + 2, right - 2].every((x) => own.contains(document.elementFromPoint(x, top + 4)));
}).length"""


@pytest.fixture(scope="module")
def everything(swept):
    """A report with every page."""
    history(swept.folder / "lab")
    shutil.copytree(swept.folder / "sweep", swept.folder / "twin")
    swept("report", "sweep", "twin", "lab", "--out=all.html")
    return swept.folder / "all.html"


@pytest.fixture
def report(swept):
    return swept.folder / "sweep/report.html"


def back(page):
    before = page.url
    page.go_back()
    page.wait_for_function("before => location.href !== before", arg=before)
    settled(page)


def focused(page, attribute):
    return page.evaluate("name => document.activeElement.getAttribute(name)", attribute)


@pytest.mark.parametrize(
    "screen", SCREENS, ids=lambda s: f"{s['viewport']['width']}-{s['color_scheme']}"
)
def test_no_page_clips_a_number_hides_a_control_or_fails_axe(everything, browser, screen):
    with opened(browser, everything, **screen) as page:
        paper = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == (screen["color_scheme"] == "light")
        assert page.locator("nav a").count() == 6
        for tab in page.locator("nav a").all():
            tab.click()
            settled(page)
            assert tab.get_attribute("aria-current") == "page"
            unfold(page)
            assert not faults(page), tab.inner_text()
        page.get_by_role("link", name="Changes").click()
        settled(page)
        choose(page, "Known causes", "all")
        rows = page.locator("#heat tbody:not(.timeline) th").all_text_contents()
        for metric, label, column in (
            ("headline", "fork", 2),
            ("primary", "signal-threads@2", 2),
            ("primary", "getpid", 0),
            ("p99", "getpid", 4),
        ):
            choose(page, "Metric", metric)
            assert not clipped(page)
            open_cell(page, rows.index(label), column)
            assert not faults(page), label
            unfold(page)
            assert not clipped(page), label
            close_cell(page)


def test_the_checks_see_a_cut_number_a_covered_control_and_faint_text(report, browser):
    with opened(browser, report, **PHONE) as page:
        page.add_style_tag(content=".chip { min-width: 0; width: 25px; overflow: hidden }")
        page.add_style_tag(content="#theme { pointer-events: none } .lead { color: #ccc }")
        found = " ".join(faults(page))
        assert "% is cut" in found and 'id="theme"' in found and "color-contrast" in found


def test_the_first_screen_of_a_phone_has_the_answer_and_the_kind_of_figure(report, browser):
    with opened(browser, report, **PHONE) as page:
        finding, method = page.locator(".lead p").all()[:2]
        assert "slower" in finding.inner_text() and "functions" in finding.inner_text()
        assert "modelled time: an estimate" in method.inner_text()
        box = method.bounding_box()
        assert box["y"] + box["height"] < PHONE["viewport"]["height"]


def test_names_and_headings_stay_and_cut_nothing_as_the_map_scrolls(kerndrift, browser):
    names = [f"a-benchmark-with-a-long-name-{n}" for n in range(40)]
    figures = {f"v6.{k}": {n: near(12_345 * (1 + k)) for n in names} for k in range(12)}
    made_up(kerndrift.folder / "run", figures)
    kerndrift("report", "run")
    with opened(browser, kerndrift.folder / "run/report.html", **PHONE) as page:
        box = page.locator(".map")
        box.scroll_into_view_if_needed()
        for left in range(0, 500, 37):
            box.evaluate("(box, left) => box.scrollLeft = left", left)
            assert not clipped(page)
            assert page.evaluate(WHOLE_COLUMNS) >= 3
        cell(page, 0, 0).focus()
        for key in ["End", *["PageDown"] * 4, *["ArrowLeft"] * 11, *["ArrowUp"] * 20]:
            page.keyboard.press(key)
            page_checks.painted_twice(page)
            assert page.evaluate(FOCUS_IS_CLEAR)
            assert "cut" not in focused(page, "class").split()
        assert (focused(page, "data-row"), focused(page, "data-column")) == ("19", "0")
        page.evaluate("scrollTo(0, 1e6)")
        expect(page.locator(".variant th").nth(1)).to_be_in_viewport(ratio=0.99)
        page.keyboard.press("Shift+Tab")
        page.keyboard.press("Tab")
        assert focused(page, "data-row") == "19"


def test_back_undoes_one_step_and_close_all_of_a_cell(report, browser):
    with opened(browser, report) as page:
        start, drawer = page.url, page.locator("dialog")
        choose(page, "Metric", "primary")
        on_the_map = page.url
        open_cell(page, 0, 1)
        drawer.locator("#flame td button").first.click()
        settled(page)
        zoomed, reading = page.url, page.inner_text("#flame .reading")
        assert not reading.startswith("all:")
        page.reload()
        settled(page)
        assert page.inner_text("#flame .reading") == reading
        back(page)
        assert page.inner_text("#flame .reading").startswith("all:")
        page.go_forward()
        page.wait_for_url(zoomed)
        drawer.get_by_role("button", name="Close").click()
        page.wait_for_url(on_the_map)
        settled(page)
        assert not drawer.is_visible() and focused(page, "data-column") == "1"

        open_cell(page, 1, 2)
        back(page)
        assert not drawer.is_visible() and page.url == on_the_map
        page.get_by_role("link", name="Costs").click()
        page.get_by_role("link", name="Changes").click()
        settled(page)
        assert page.input_value("select[name=Metric]") == "primary"
        for _ in range(3):
            back(page)
        assert page.url == start and page.input_value("select[name=Metric]") == "headline"
    with opened(browser, zoomed) as page:
        steps = page.evaluate("history.length")
        close_cell(page)
        assert page.url == on_the_map and page.evaluate("history.length") == steps
        assert focused(page, "data-column") == "1"


def test_a_steps_link_leaves_the_map_as_it_is_and_says_so(report, browser):
    with opened(browser, report) as page:
        choose(page, "Metric", "primary")
        before = page.url, page.inner_text(".heat")
        link = page.locator("td[data-label='largest step'] a").first
        amount = link.inner_text().split()[0]
        link.click()
        settled(page)
        assert page.inner_text("#cell-title").endswith(amount)
        assert "against" in page.inner_text("#cell-title")
        assert "than the map, which stays as it is" in page.inner_text("dialog")
        close_cell(page)
        assert (page.url, page.inner_text(".heat")) == before


@pytest.mark.parametrize("name", ["map", "machines"])
def test_a_resize_keeps_the_cell_its_place_and_the_focus(everything, browser, name):
    with opened(browser, f"{everything.as_uri()}#page={name}") as page:
        drawer = open_cell(page, 1, 2)
        drawer.get_by_text("The same in").click()
        chart = drawer.locator(".chart").first
        chart.press("Home")
        reading = chart.locator("p").inner_text()
        page.set_viewport_size({"width": 500, "height": 700})
        assert not clipped(page) and chart.locator("svg").bounding_box()["width"] < 500
        assert (
            focused(page, "class").startswith("chart")
            and chart.locator("p").inner_text() == reading
        )
        assert drawer.locator("details[open]").count() == 1
        close_cell(page)
        page.set_viewport_size({"width": 900, "height": 700})
        page_checks.painted_twice(page)
        assert (focused(page, "data-row"), focused(page, "data-column")) == ("1", "2")


def test_the_flame_graph_and_the_known_causes_by_keyboard(report, browser):
    with opened(browser, report) as page:
        cell(page, 0, 0).focus()
        page.keyboard.press("PageDown")
        page.keyboard.press("PageDown")
        expect(page.locator("#heat .reading")).to_contain_text(" is o")
        rows = page.locator(".heat tbody:not(.timeline) th").all_text_contents()
        cell(page, rows.index("fork"), 2).click()
        settled(page)
        while focused(page, "data-path") is None:
            page.keyboard.press("Tab")
        seen = set()
        for key in [*["ArrowDown"] * 4, "ArrowRight", "ArrowUp"]:
            page.keyboard.press(key)
            seen.add(focused(page, "data-path"))
            name = page.evaluate("document.activeElement.textContent")
            assert page.inner_text("#flame .reading").startswith(f"{name}: itself ")
        assert len(seen) >= 4
        path = focused(page, "data-path")
        page.keyboard.press("Enter")
        settled(page)
        assert focused(page, "data-path") == path and page.evaluate(FOCUS_IS_CLEAR)
        widths = [page.locator(s).bounding_box()["width"] for s in (".flame", ".flame :focus")]
        assert widths[0] == pytest.approx(widths[1], abs=1)


def test_touch_reads_a_chart_a_cause_and_the_narrowest_callee(report, browser):
    with opened(browser, report, **PHONE) as page:
        page.locator(".timeline td").first.tap()
        expect(page.locator("#heat .reading")).to_contain_text(" is o")
        cell(page, 0, 1).tap()
        settled(page)
        first = page.locator(".variant th").nth(1).text_content()
        chart = page.locator("dialog .chart").first
        chart.locator("circle").first.tap(force=True)
        assert f"{first}: " in chart.locator("p").inner_text()
        depth = 0
        while (callees := page.locator("#flame td button:visible")).count():
            name, depth = callees.last.inner_text(), depth + 1
            callees.last.tap()
            settled(page)
            assert page.inner_text("#flame .reading").startswith(f"{name}: ")
        assert depth


def test_copy_says_so_when_the_browser_forbids_it(report, browser):
    with opened(browser, report) as page:
        page.evaluate("Object.defineProperty(navigator, 'clipboard', { value: undefined }) && 0")
        command = open_cell(page, 0, 1).locator(".command").first
        command.get_by_role("button").click()
        expect(command.get_by_role("status")).to_contain_text("it is selected")
        assert (
            page.evaluate("String(getSelection())").strip() == command.locator("pre").inner_text()
        )
