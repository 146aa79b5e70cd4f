"""The report, of real kernels, in a real browser."""

import gzip
import json
import re
import shlex
import shutil
import xml.etree.ElementTree as ElementTree
from datetime import date, timedelta

import msgspec
import pytest

from kerndrift_analysis.formats.labels import label_of
from kerndrift_analysis.formats.nights import Measured, Night, Series
from support.browser import opened, settled
from support.tool import Tool, own_cache

pytestmark = pytest.mark.xdist_group("report")

MARKUP = "</script><img src=x onerror=alert(1)>"
FORMULA = "=cmd()"
BENCHMARKS = ["getpid", "poll", "fork", "dup-threads@2"]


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


def made_up(folder, figures, host="lab"):
    """Write a timed run from {kernel: {benchmark: a figure for each boot, or a status}}."""
    (folder / "boots").mkdir(parents=True)
    variants = {
        name: {"name": name, "target": "kvm", "kernel": {"name": name, "sha256": f"{n:064}"}}
        for n, name in enumerate(figures)
    }
    tasks = [{"name": name} for name in next(iter(figures.values()))]
    lock = {"format": 1, "variants": list(variants.values()), "benchmarks": tasks}
    (folder / "run.json").write_text(json.dumps(lock))
    for number, (kernel, own) in enumerate(figures.items()):
        for seed in range(6):
            results = []
            for name, values in own.items():
                result = {"name": name, "status": values, "reason": f"it was {values}"}
                if not isinstance(values, str):
                    time = {"unit": "ns", "better": "lower", "converged": True}
                    metrics = {"time": time | {"value": values[seed]}}
                    result = {"name": name, "status": "ok", "primary": "time", "metrics": metrics}
                results.append(result)
            request = {"variant": variants[kernel], "benchmarks": [], "settings": {}, "seed": seed}
            clock = {"source": "rdtsc", "unit": "ns", "ticks_per_unit": 1, "step": 0, "overhead": 0}
            boot = {"request": request, "environment": {"host": host}, "clock": clock}
            boot |= {"format": 1, "benchmarks": results}
            (folder / f"boots/{number}-{seed}.boot.json").write_text(json.dumps(boot))
    return folder


def near(level):
    return [level * (1 + n / 2000) for n in (0, 1, -1, 2, -2, 0)]


NOISY = [70, 160, 90, 140, 60, 130]
SERIES = {
    "k1": {"lasting": near(100), "passing": near(100), "gaps": near(100), "flat": near(100)},
    "k2": {"lasting": near(100), "passing": near(150), "gaps": "skipped", "flat": near(100)},
    "k3": {"lasting": near(110), "passing": near(180), "gaps": "failed", "flat": near(100)},
    "k4": {"lasting": near(220), "passing": near(100), "gaps": NOISY, "flat": near(100)},
    "k5": {"lasting": near(230), "passing": near(100), "gaps": near(60), "flat": near(100)},
}


def history(folder):
    for number in range(12):
        name = str(date(2030, 1, 1) + timedelta(number))
        level = 130.0 if number >= 7 else 100.0
        figures = {"fork": (level,) * 5, MARKUP: (50.0,) * 5}
        head = Measured(name=f"v{number}", sha256=f"v{number}", figures=figures)
        fixed = Measured(name="old", sha256="old", figures=dict.fromkeys(figures, (90.0,) * 5))
        night = Night(
            name=name,
            counted=True,
            units=dict.fromkeys(figures, "instructions"),
            series=(Series(name="main", head=head, reference=fixed),),
        )
        (folder / "nights" / name).mkdir(parents=True)
        (folder / "nights" / name / "night.json").write_bytes(msgspec.json.encode(night))
    return folder


def cell(page, row, column):
    return page.locator(f"td[data-row='{row}'][data-column='{column}']:visible")


def open_cell(page, row, column):
    if page.locator("dialog").is_visible():
        page.keyboard.press("Escape")
        page.wait_for_function("() => !location.hash.includes('row=')")
        settled(page)
    cell(page, row, column).last.click()
    settled(page)
    return page.locator("dialog")


def choose(page, label, value):
    page.select_option(f"select[name='{label}']", value)
    settled(page)


def table(locator):
    return locator.locator("tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.children].map(cell => cell.textContent.trim()))"
    )


def number(text):
    return int(text.replace(",", ""))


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


def test_operations_are_drawn_against_workers_and_lead_to_their_lines(tool, browser, kernels):
    (one,) = (c for c in tool.json("compare", "counted")["comparisons"][:4] if c["workers"])
    told = tool.json("explain", "dup-threads", *(f"counted:{name}" for name in kernels))
    with opened(browser, tool.folder / "counted/report.html") as page:
        page.get_by_role("link", name="Workers").click()
        settled(page)
        drawn = page.locator("#workers")
        assert drawn.locator("svg[aria-label=dup-threads] circle").count() == 3
        figures = [float(row[1]) for row in table(drawn)[:2]]
        assert figures == pytest.approx(
            [one["transfers"][f"{s}_value"] for s in ("base", "new")], abs=0.05
        )
        drawn.locator("tbody a").nth(1).click()
        settled(page)
        lines = table(page.locator("dialog #lines"))
        assert [float(row[1]) for row in lines] == pytest.approx(
            [x["new"] for x in told["lines"][:12]], abs=0.05
        )
        assert any("struct files_struct" in row[2] and "file_lock" in row[2] for row in lines)


def test_sizes_are_drawn_and_lead_to_their_cells(tool, browser, kernels):
    flags = ("--config=no-kpti", "--size=mprotect=1,10,100", "--samples=16", "--boots=2")
    tool("run", f"--kernel={kernels[0]}", *flags, "--target=count", "--out=sized")
    cells = tool.json("compare", "sized", "--metric=modelled")["comparisons"]
    with opened(browser, tool.folder / "sized/report.html") as page:
        page.get_by_role("link", name="Sizes").click()
        settled(page)
        drawn = page.locator("#workers")
        assert drawn.locator("svg[aria-label=mprotect] circle").count() == 6
        figures = [float(text.replace(",", "")) for text in table(drawn)[1][1:]]
        assert figures == pytest.approx([cell["new_value"] for cell in cells], abs=0.51)
        drawn.locator("tbody a").last.click()
        settled(page)
        assert "mprotect=100" in page.locator("#cell-title").inner_text()
    assert "pages" in tool("report", "sized", "--figure=sizes", "--format=svg", "--out=-").stdout


def test_a_cell_has_the_functions_and_events_of_explain(tool, browser, kernels):
    names = [*kernels, f"{kernels[0]},no-kpti"]
    with opened(browser, tool.folder / "counted/report.html") as page:
        rows = page.locator(".heat tbody:not(.timeline) th").all_inner_texts()
        for benchmark, column in (("fork", 1), ("poll", 1), ("getpid", 1), ("getpid", 2)):
            sides = (f"counted:{names[place]}" for place in (0, column))
            told = tool.json("explain", benchmark, *sides)
            drawer = open_cell(page, rows.index(benchmark), column)
            steady = [f for f in told["functions"] if f["delta"] and not f["varies"]]
            wanted = {(f["name"], f["base"], f["new"]) for f in steady}
            lines = table(drawer.locator("#functions"))
            shown = [(r[3].split()[0], number(r[1]), number(r[2])) for r in lines if r[1]]
            assert set(shown) <= wanted
            assert [abs(b - a) for _, a, b in shown] == [abs(f["delta"]) for f in steady[:15]]
            assert sum(number(r[0]) for r in lines) == sum(f["delta"] for f in told["functions"])
            events = {r[0]: (number(r[1]), number(r[2])) for r in table(drawer.locator("#events"))}
            counts = {name: (one["base"], one["new"]) for name, one in told["events"].items()}
            assert events == {name: both for name, both in counts.items() if both[0] != both[1]}
        assert events["cr3_write"][1] == 0 and "pti=off" in drawer.inner_text()

        drawer = open_cell(page, rows.index("fork"), 1)
        assert drawer.locator("svg[aria-label=Trend] circle").count() == 6
        assert drawer.locator("svg[aria-label=Distributions] polyline").count() == 4
        assert "CONFIG_CC_VERSION_TEXT" in drawer.text_content()
        whole = drawer.locator(".flame button").first.get_attribute("title").partition("callees: ")
        told = tool.json("explain", "fork", *(f"counted:{name}" for name in kernels))
        sums = [sum(f[side] for f in told["functions"]) for side in ("base", "new")]
        assert list(map(number, whole[2].split(" to "))) == sums
        frame = drawer.locator(".flame button", has_text=re.compile("^copy_process$"))
        before = frame.bounding_box()["width"]
        frame.click()
        assert frame.bounding_box()["width"] > before


def test_the_commands_of_a_cell_run(tool, browser):
    with opened(browser, tool.folder / "counted/report.html") as page:
        row = page.locator(".heat tbody th").all_inner_texts().index("getpid")
        lines = open_cell(page, row, 1).locator(".command pre").all_inner_texts()
    bisect, reproduce, explain = (shlex.split(line)[1:] for line in lines)
    lock = json.loads((tool.folder / "counted/run.json").read_text())
    again = tool.json(*reproduce, "--dry-run")["variants"]
    assert [v["kernel"]["sha256"] for v in again] == [
        v["kernel"]["sha256"] for v in lock["variants"][:2]
    ]
    assert tool.json(*explain)["benchmark"] == "getpid"
    assert bisect[:2] == ["bisect", "getpid"]
    assert bisect[2:4] == [reproduce[2].replace("variant", "good"), f"--bad={again[1]['name']}"]


def test_the_baseline_and_the_metric_can_be_chosen(tool, browser, kernels):
    with opened(browser, tool.folder / "counted/report.html") as page:
        before = cell(page, 0, 2).inner_text()
        assert "modelled ns: + is worse" in page.inner_text("#heat")
        choose(page, "Metric", "primary")
        assert "instructions: + is worse" in page.inner_text("#heat")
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


def test_the_costs_page_gives_the_cost_of_having_a_cause(tool, browser):
    cells = tool.json("compare", "counted", "--metric=modelled")["comparisons"]
    (removed,) = (c for c in cells if c["benchmark"] == "getpid" and "no-kpti" in c["new"])
    with opened(browser, f"{(tool.folder / 'counted/report.html').as_uri()}#page=costs") as page:
        tips = page.locator("#costs rect title").all_text_contents()
    cost = re.search(r"\n\+([\d.]+)%, slower", next(t for t in tips if t.startswith("getpid")))
    wanted = removed["base_value"] / removed["new_value"] - 1
    assert float(cost[1]) == pytest.approx(wanted * 100, rel=0.05)


def test_a_history_shows_its_change_points(kerndrift, browser):
    folder = history(kerndrift.folder / "lab")
    kerndrift("report", "lab")
    with opened(browser, folder / "report.html") as page:
        assert page.inner_text("h1").startswith(
            "1 benchmark got more costly since 2030-01-01; fork takes 30% more instructions"
        )
        assert table(page.locator("#history"))[0][:4] == ["fork", "+30%", "step", "2030-01-08"]
        assert page.locator(".change-point").count() == 1
        assert page.locator(".trends h3").last.inner_text().startswith(MARKUP)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_no_page_is_wider_than_a_phone(tool, browser, scheme):
    if not (tool.folder / "lab").exists():
        history(tool.folder / "lab")
        copied(tool, "twin", str)
        tool("report", "counted", "twin", "lab", "--out=all.html")
    size = {"width": 360, "height": 700}
    with opened(browser, tool.folder / "all.html", viewport=size, color_scheme=scheme) as page:
        paper = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
        assert page.locator("nav a").count() == 5
        for tab in page.locator("nav a").all():
            tab.click()
            settled(page)
            assert page.evaluate("() => document.documentElement.scrollWidth") <= size["width"]
        drawer = open_cell(page, 0, 1)
        assert drawer.evaluate("d => d.scrollWidth <= d.clientWidth")


def test_names_stay_text_in_every_format(tool, browser, kernels):
    def renamed(text):
        for old, new in ((kernels[0], MARKUP), (kernels[1], FORMULA), ("do_syscall_64", MARKUP)):
            text = text.replace(old, new)
        return text.replace('"poll"', r'"$a$|`b`"')

    folder = copied(tool, "odd", renamed)
    tool("report", "odd")
    with opened(browser, folder / "report.html") as page:
        assert page.locator(".heat thead th").all_inner_texts()[1:3] == [MARKUP, FORMULA]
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
