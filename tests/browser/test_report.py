"""The report, of real kernels, in a real browser."""

import gzip
import json
import re
import shlex
import shutil
import xml.etree.ElementTree as ElementTree

import pytest

from kerndrift_analysis.formats.labels import label_of
from support.browser import opened, settled
from support.made_reports import (
    MARKUP,
    NOISY,
    SERIES,
    cell,
    choose,
    history,
    made_up,
    near,
    open_cell,
    table,
)
from support.tool import Tool, own_cache

pytestmark = pytest.mark.xdist_group("report")

FORMULA = "=cmd()"
BENCHMARKS = ["getpid", "poll", "fork"]


@pytest.fixture(scope="module")
def tool(tmp_path_factory, kernels):
    """A folder with `counted`, a run of two kernels and a config, and `timed`, a local one."""
    with own_cache() as env:
        tool = Tool(tmp_path_factory.mktemp("report"), env)
        variants = [f"--variant={name}" for name in (*kernels, f"{kernels[0]},no-kpti")]
        benchmarks = f"--bench={','.join(BENCHMARKS)}"
        tool("run", *variants, benchmarks, "--target=count", "--boots=2", "--out=counted")
        local = ["--target=local", "--config=seccomp", "--bench=getpid,poll", "--boots=3"]
        tool("run", *local, "--samples=200", "--out=timed")
        yield tool


def copied(tool, name, change):
    """Return a copy of the counted run, with the text of every file changed."""
    folder = shutil.copytree(tool.folder / "counted", tool.folder / name)
    for path in folder.rglob("*.json"):
        path.write_text(change(path.read_text()))
    for path in folder.rglob("*.json.gz"):
        path.write_bytes(
            gzip.compress(change(gzip.decompress(path.read_bytes()).decode()).encode())
        )
    return folder


def test_a_run_writes_a_report_whose_cells_are_those_of_compare(tool, browser):
    cells = tool.json("compare", "counted", "--metric=modelled")["comparisons"]
    with opened(browser, tool.folder / "counted/report.html") as page:
        rows = page.locator(".heat tbody:not(.timeline) th").all_inner_texts()
        columns = list(dict.fromkeys(one["new"] for one in cells))
        assert sorted(rows) == sorted(BENCHMARKS) and len(columns) == 2
        for one in cells:
            shown = cell(
                page,
                rows.index(label_of(one["benchmark"], one["workers"])),
                columns.index(one["new"]) + 1,
            )
            wanted = one["status"] if one["verdict"] == "missing" else one["verdict"]
            assert shown.get_attribute("class").startswith(wanted)
        kpti = page.locator(".timeline tr", has_text="page-table isolation").locator("td")
        assert [td.get_attribute("aria-label") for td in kpti.all()] == ["on", "on", "off"]


def test_the_baseline_and_the_metric_can_be_chosen(tool, browser, kernels):
    with opened(browser, tool.folder / "counted/report.html") as page:
        before = cell(page, 0, 2).inner_text()
        assert page.locator(".unit th").all_text_contents()[1:] == ["modelled ns"] * 3
        choose(page, "Metric", "primary")
        assert page.locator(".unit th").all_text_contents()[1:] == ["instructions"] * 3
        choose(page, "Metric", "icount")
        assert "guest's own clock" in page.inner_text("#meanings")
        choose(page, "Metric", "primary")
        assert cell(page, 0, 2).inner_text() != before
        choose(page, "Baseline", kernels[1])
        assert cell(page, 0, 1).get_attribute("class") == "level"
        assert cell(page, 0, 0).get_attribute("class") != "level"
        page.go_back()
        settled(page)
        assert cell(page, 0, 0).get_attribute("class") == "level"
    with opened(browser, tool.folder / "timed/report.html") as page:
        choose(page, "Metric", "p99")
        cell(page, 0, 0).focus()
        for key in ("ArrowDown", "ArrowRight", "Enter"):
            page.keyboard.press(key)
        settled(page)
        assert page.inner_text("#cell-title").startswith("poll on running,seccomp")
        assert page.locator("svg[aria-label=Distributions] polyline").count() == 6
        assert "--config=seccomp" in page.inner_text(".command pre")


def test_it_opens_on_what_got_slower_and_since_when(kerndrift, browser):
    run = made_up(kerndrift.folder / "run", SERIES)
    told = kerndrift.json("report", "run")
    assert (
        told["headline"] == "1 of 4 benchmarks got slower; lasting is 130% slower on k5 than on k1"
    )
    with opened(browser, kerndrift.folder / told["report"]) as page:
        lasting, passing, faster = table(page.locator(".answer"))
        assert lasting[:6] == [
            *("lasting", "+130%", "k5", "k3", "+100% in k4", "100 to 230 ns"),
        ]
        assert "6 boots a side" in lasting[6]
        assert passing[:4] == ["passing", "+80%", "k3", "k2 gone in k4"]
        assert faster[:2] == ["gaps", "-40%"]
        assert "k3: gaps failed: it was failed" in page.inner_text(".answer")

        looks = [cell(page, *at) for at in ((2, 1), (2, 2), (2, 3), (3, 1), (2, 4), (0, 4))]
        assert [one.inner_text()[-1] for one in looks] == ["p", "L", "?", "=", "%", "%"]
        paints = {one.evaluate("td => getComputedStyle(td).background") for one in looks}
        assert len(paints) == len(looks)

        assert page.inner_text("h1") == "1 of 4 benchmarks got slower"
        assert page.inner_text(".lead").startswith(
            "lasting is 130% slower on k5 than on k1: 100 to 230 ns. That began with k3, and its "
            "largest step is between k3 and k4."
        )
        assert "real times" in page.inner_text(".lead")
        page.click("text=+100% in k4")
        settled(page)
        assert "Against\nk3" in page.inner_text("dialog")
    context = browser.new_context(java_script_enabled=False)
    (page := context.new_page()).goto((run / "report.html").as_uri())
    assert "100 to 230 ns" in page.inner_text("body")
    context.close()


def test_the_undecided_is_never_called_unchanged(kerndrift):
    for name, new, headline in (
        ("a", {"x": NOISY, "y": near(9)}, "No slowdown was found, but 1 of 2 cells are undecided"),
        ("b", {"x": NOISY, "y": "failed"}, "Nothing could be decided"),
        ("c", {"x": near(100), "y": near(9)}, "Nothing got slower"),
    ):
        made_up(kerndrift.folder / name, {"old": {"x": near(100), "y": near(9)}, "new": new})
        assert kerndrift.json("report", name)["headline"] == headline


def test_a_gap_an_earlier_kernel_or_a_quiet_run_does_not_bend_the_answer(kerndrift):
    run = made_up(kerndrift.folder / "run", SERIES)
    told = kerndrift.json("report", "run", "--baseline=k5")["headline"]
    assert told == "passing is 80% slower on k3, which comes before the baseline k5"
    made_up(kerndrift.folder / "quiet", {"k1": SERIES["k1"], "k9": SERIES["k1"]}, "other")
    assert "lasting is 130% slower" in kerndrift.json("report", "quiet", "run")["headline"]
    for path in run.glob("boots/[12]-*"):
        path.unlink()
    text = kerndrift("report", "run", "--format=md").stdout
    assert "| `k4` or before | 100 to 230 ns |" in text and "k2 has no boots" in text


def test_a_slowdown_is_gone_once_an_inconclusive_cell_rules_it_out(kerndrift):
    figures = {"k1": near(100), "k2": near(300), "k3": [60, 130, 80, 120, 70, 110]}
    made_up(kerndrift.folder / "run", {kernel: {"x": own} for kernel, own in figures.items()})
    assert kerndrift.json("compare", "run")["comparisons"][1]["verdict"] == "inconclusive"
    assert kerndrift.json("report", "run")["headline"].endswith("on the way, and recovered")


def test_a_slowdown_that_later_kernels_leave_open_says_so(kerndrift, browser):
    figures = {"k1": near(100), "k2": near(300), "k3": [60, 330, 80, 320, 150, 310]}
    made_up(kerndrift.folder / "run", {kernel: {"x": own} for kernel, own in figures.items()})
    assert "`k2`, inconclusive from `k3`" in kerndrift("report", "run", "--format=md").stdout
    kerndrift("report", "run")
    with opened(browser, kerndrift.folder / "run/report.html") as page:
        assert "From k3 on it is inconclusive" in page.inner_text(".lead")
        assert page.inner_text(".changes [data-label=since]") == "k2 inconclusive from k3"


def test_two_machines_stand_side_by_side_and_are_not_compared(kerndrift, browser):
    made_up(kerndrift.folder / "xeon", SERIES, "xeon")
    other = {k: own | {"flat": near(500), "lasting": near(300)} for k, own in SERIES.items()}
    made_up(kerndrift.folder / "laptop", other, "laptop")
    kerndrift("report", "xeon", "laptop")
    with opened(browser, kerndrift.folder / "report.html") as page:
        assert page.locator("select[name=Results] option").all_inner_texts() == ["xeon", "laptop"]
        page.click("nav >> text=Machines")
        settled(page)
        assert page.inner_text("#machines h1") == "The runs disagree in 3 cells"
        assert cell(page, 0, 4).all_inner_texts() == ["+130%", "="]
        assert "host xeon to laptop" in page.inner_text("#machines")
        assert "laptop" in open_cell(page, 0, 4).inner_text()


def test_runs_of_one_machine_are_set_against_each_other(kerndrift):
    for name in SERIES:
        made_up(kerndrift.folder / name, {name: SERIES[name]})
    headline = kerndrift.json("report", *SERIES)["headline"]
    assert headline == "1 of 4 benchmarks got slower; lasting is 130% slower on k5 than on k1"


def test_a_history_shows_its_change_points(kerndrift, browser):
    folder = history(kerndrift.folder / "lab")
    effect = {"series": "main", "benchmark": "fork", "unit": "instructions", "night": "2030-01-08"}
    effect |= {"base_value": 100, "new_value": 130, "change": 0.3}
    known = {"id": "a", "kind": "step", "night": "2030-01-08", "last_good": "x", "first_bad": "y"}
    known |= {"commit": "c0ffee" * 6, "subject": MARKUP, "effects": [effect]}
    (folder / "regressions.json").write_text(json.dumps({"format": 1, "regressions": [known]}))
    kerndrift("report", "lab")
    with opened(browser, folder / "report.html") as page:
        assert page.inner_text("h1").startswith(
            "1 benchmark got more costly since 2030-01-01; fork takes 30% more instructions"
        )
        assert table(page.locator("#history"))[0][:4] == ["fork", "+30%", "step", "2030-01-08"]
        assert page.locator(".lead p").first.inner_text() == (
            "fork went from 100 to 130 instructions on the night of 2030-01-08, between v6 and v7. "
            f"A bisection found commit c0ffeec0ffee (“{MARKUP}”)."
        )
        assert page.locator(".change-point").count() == 1
        chart = page.locator(".chart").first
        for key, reading in (("End", "2030-01-12: 130"), ("Home", "2030-01-01: 100")):
            chart.press(key)
            assert chart.locator("p").inner_text() == f"{reading} instructions; the reference 90"
        assert page.locator(".trends h3").last.inner_text().startswith(MARKUP)


def test_names_stay_text_in_every_format(tool, browser, kernels):
    def renamed(text):
        for old, new in ((kernels[0], MARKUP), (kernels[1], FORMULA), ("do_syscall_64", MARKUP)):
            text = text.replace(old, new)
        return text.replace('"poll"', r'"$a$|`b`"')

    folder = copied(tool, "odd", renamed)
    tool("report", "odd")
    with opened(browser, folder / "report.html") as page:
        assert page.locator(".heat .variant th").all_inner_texts()[1:3] == [MARKUP, FORMULA]
        drawer = open_cell(page, 0, 1)
        assert drawer.locator(".flame button", has_text=MARKUP).count()
        words = shlex.split(drawer.locator(".command pre").first.inner_text())
        assert f"--variant={MARKUP}" in words and f"--variant={FORMULA}" in words
        assert page.locator("img").count() == 0

    picture = ElementTree.fromstring(tool("report", "odd", "--format=svg", "--out=-").stdout)
    assert {MARKUP, FORMULA, "$a$|`b`"} <= {element.text for element in picture.iter()}
    text = tool("report", "odd", "--format=md").stdout
    assert f"`{MARKUP}`" in text and r"| `` $a$\|`b` `` |" in text
    unfenced = re.sub(r"(?ms)^(```+)\w+$.*?^\1$", "", text)
    assert "<" not in re.sub(r"(`+).*?\1", "", unfenced)


def test_figures_and_tables(kerndrift, tool):
    made_up(kerndrift.folder / "run", SERIES)
    made_up(kerndrift.folder / "other", SERIES, "other")
    history(kerndrift.folder / "lab")
    text = kerndrift("report", "run", "--format=md", "--baseline=previous").stdout
    assert "| `lasting` | 100 ns | = | **+10%** | **+100%** | **+4.5%** |" in text
    assert "| `gaps` | 100 ns | skip | FAIL | FAIL |" in text
    for sources, name, wanted in (
        (["run", "other"], "machines", "other: target kvm, other"),
        (["lab"], "history", " step +30%"),
        ([tool.folder / "counted"], "costs", "getpid"),
    ):
        kerndrift("report", *sources, f"--figure={name}", "--out=figure.svg")
        picture = ElementTree.parse(kerndrift.folder / "figure.svg")
        assert wanted in {element.text for element in picture.iter()}
    kerndrift("report", "run", "--out=map.png")
    assert (kerndrift.folder / "map.png").read_bytes().startswith(b"\x89PNG")


def test_a_run_that_lost_its_profiles_and_its_cache_is_still_reported(tool, browser, tmp_path):
    folder = copied(tool, "mailed", str)
    for path in folder.rglob("*.profile.json.gz"):
        path.unlink()
    tool("report", "mailed", XDG_CACHE_HOME=str(tmp_path))
    with opened(browser, folder / "report.html") as page:
        assert "cannot read the profile" in page.text_content(".answer")
        text = open_cell(page, 0, 1).text_content()
        assert "no call trees" in text and "CONFIG_CC_VERSION_TEXT" in text


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["nowhere"], "cannot read nowhere"),
        (["run", "--baseline=k9"], "the baseline 'k9' is no kernel"),
        (["run", "--out=run/run.json", "--format=md"], "cannot tell what to write"),
        (["run", "--out=a.svg", "--format=png"], "no name for png"),
        (["run", "--format=svg", "--figure=costs"], "needs a run with configs"),
        (["run", "--format=md", "--metric=tim"], "Did you mean 'time'?"),
    ],
)
def test_bad_input_is_refused(kerndrift, arguments, said):
    made_up(kerndrift.folder / "run", SERIES)
    assert said in kerndrift.refusal("report", *arguments)
