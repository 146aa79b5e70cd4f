"""Every number on the pages of a real sweep, against the files that the sweep stored.

Levels, changes and sums are worked out anew. Verdicts, intervals and the treatment of inlined
functions are a method rather than a figure, and are those of `compare` and `explain`.
"""

import json
import math
import random
import re
import shlex
from collections import Counter
from statistics import fmean, median_low

import pytest

from kerndrift_analysis.base import text
from kerndrift_analysis.formats.labels import label_of
from support.browser import opened, settled
from support.made_reports import choose, open_cell
from support.page_checks import SCREENS, Reader, faults, unfold
from support.recomputed import GHZ, NS, Stored, agree, numbers, shows, weighed
from support.tool import ROOT

pytestmark = pytest.mark.xdist_group("sweep")

WITH_OFFSET = ("transfers", "ipis", "waited")
UNITS = {"modelled": "modelled ns", "instructions": "instructions", "time": "ns"}


@pytest.fixture(scope="module")
def stored(swept):
    return Stored(swept.folder / "sweep")


@pytest.fixture(scope="module")
def judged(swept):
    """Return the cells of `compare`, by benchmark and new side."""
    known = {}

    def cells(metric="modelled", baseline="first"):
        if (metric, baseline) not in known:
            told = swept.json("compare", "sweep", f"--metric={metric}", f"--baseline={baseline}")
            known[metric, baseline] = {
                (label_of(c["benchmark"], c["workers"], c["size"] * c["swept"]), c["new"]): c
                for c in told["comparisons"]
            }
        return known[metric, baseline]

    return cells


@pytest.fixture
def page(swept, browser):
    with opened(
        browser, swept.folder / "sweep/report.html", viewport={"width": 1440, "height": 900}
    ) as found:
        unfold(found)
        yield found


def benchmarks(page):
    return page.locator(".heat tbody:not(.timeline) th").all_text_contents()


def assert_all_read(read, selector):
    assert not [word for word in read.unread(selector) if numbers(word)]


def levels(stored, cell, label, metric):
    return [stored.level(cell[side], label, metric) for side in ("base", "new")]


def change(base, new):
    return new / base - 1


def test_the_page_writes_numbers_as_the_terminal_does(browser):
    chance = random.Random(0)
    values = [0.0, -0.0, 0.125, 12.25, 100.5, 99.95, 0.995, 0.005, 1e-5, 9.995, 0.0995, 0.00095]
    values += [
        round(10 ** chance.uniform(-5, 9), chance.choice([0, 2, 3, 12])) for _ in range(3000)
    ]
    values += [-value for value in values]
    source = (ROOT / "analysis/kerndrift_analysis/web/figures.js").read_text()
    each = "all.map(n => [figure(n), signed(n), percent(n / 10)])"
    script = f"all => {{ {source.replace('export ', '')}; return {each}; }}"
    (page := browser.new_page()).goto("about:blank")
    wanted = [[text.figure(n), text.signed(n), text.percent(n / 10)] for n in values]
    kept = [place for place, value in enumerate(values) if value > -10]
    shown = page.evaluate(script, values)
    assert [shown[n] for n in kept] == [wanted[n] for n in kept]
    assert [row[:2] for row in shown] == [row[:2] for row in wanted]
    assert not [one for row in shown for one in row if re.fullmatch(r"[-+]0(\.0*)?%?", one)]
    page.close()


def test_every_cell_of_the_map_in_every_metric(page, stored, judged):
    labels = benchmarks(page)
    offered = page.locator("select[name=Metric] option").evaluate_all(
        "all => all.map(o => o.value)"
    )
    assert {"headline", "primary", "icount", "transfers", "p99"} <= set(offered)
    views = [(metric, stored.variants[0]) for metric in offered]
    for view, baseline in [*views, ("headline", "previous"), ("primary", stored.variants[2])]:
        choose(page, "Metric", view)
        choose(page, "Baseline", baseline)
        assert page.inner_text("#meanings")
        read = Reader(page)
        (units,) = read.rows(".heat .unit")
        cells = judged(stored.metric("", view), baseline)
        for label, row in zip(labels, read.rows(".heat tbody:not(.timeline) tr"), strict=True):
            for variant, unit, shown in zip(stored.variants, units[1:], row[1:], strict=True):
                metric, cell = stored.metric(variant, view), cells.get((label, variant))
                base, new = (
                    levels(stored, cell, label, metric)
                    if cell
                    else (0, stored.level(variant, label, metric))
                )
                if new is None:
                    assert shown in ("skip", "n/a")
                    continue
                # A cell whose unit is not its column's names its own.
                own = stored.results(variant, label)[0]["metrics"].get(metric, {})
                wanted = own.get("unit") or UNITS.get(metric, "ns")
                assert wanted == unit or wanted in shown
                mark, _, note = shown.partition(" ")
                if not cell:
                    agree(mark, new)
                elif mark.startswith("="):
                    assert abs(change(base + 1, new + 1)) <= 0.05
                else:
                    agree(
                        mark.rstrip("?*wsc!"),
                        new - base if metric in WITH_OFFSET else change(base, new),
                    )
                if note.endswith("modelled"):
                    agree(note, change(*levels(stored, cell, label, "modelled")))
                elif note.endswith("transfers"):
                    base, new = levels(stored, cell, label, "transfers")
                    agree(note, new - base)
        assert read.texts(".legend .chip") and read.texts(".heat .variant")
        assert_all_read(read, "#heat")


def test_the_answer_above_the_map(page, swept, stored, judged):
    read, cells, steps = Reader(page), judged(), judged(baseline="previous")
    lasting = set()
    for label, amount, on, *series, figures, sureness in read.rows(".answer tbody tr"):
        cell = cells[label, on.split()[0]]
        base, new = levels(stored, cell, label, "modelled")
        agree(amount.rstrip("?*wsc!"), change(base, new))
        agree(figures, base, new)
        agree(sureness, *cell["interval"], 2)
        if series and series[1]:
            size, _, kernel, *_ = series[1].split()
            step = levels(stored, steps[label, kernel], label, "modelled")
            agree(size.rstrip("?*wsc!"), change(*step))
        if cell["verdict"] == "slower" and "gone" not in "".join(series):
            lasting.add((change(base, new), label, cell["new"]))
    for summary in page.locator(".answer summary").all():
        agree(summary.inner_text(), summary.locator("..").locator("tbody tr, li").count())
    read.texts(".answer summary")
    agree(*read.texts(".answer h1"), len({label for _, label, _ in lasting}), len(benchmarks(page)))
    kinds = Counter(cell["verdict"] for cell in cells.values())
    tally = read.texts(".answer > p")[0].partition("Cells: ")[2]
    assert {kind: int(n) for n, kind in re.findall(r"(\d+) (\w+)", tally)} == kinds

    finding, method, *asides = read.texts(".lead p")
    size, label, kernel = max(lasting)
    assert finding.startswith(label) and "modelled time: an estimate" in method
    ends = re.search(r"between (\S+) and (\S+?)[.,] ", finding)
    sides = ends.groups() if ends else (cells[label, kernel]["base"], kernel)
    told = swept.json("explain", label, *(f"sweep:{side}" for side in sides))["modelled"]
    gains = sorted(
        ((f["new_ns"] - f["base_ns"], f["name"]) for f in told["functions"]), reverse=True
    )
    both = levels(stored, cells[label, kernel], label, "modelled")
    named = gains[:3] + gains[-1:] * (-gains[-1][0] >= 0.75 * gains[0][0])
    assert all(name in finding for _, name in named)
    agree(finding, size, *both, *(gain for gain, _ in named), slack=0.06)
    agree(method, len(benchmarks(page)), len(stored.variants))
    for aside in asides:
        label, *sides = re.match(r"(\S+) .* between (\S+) and (\S+): ", aside).groups()
        agree(
            aside.partition(" between")[0],
            *(stored.level(side, label, "transfers") for side in sides),
        )

    printed = "".join(swept("compare", "sweep").stdout.split())
    for line in read.texts(".answer li"):
        if found := re.match(r"(\S+) against (\S+) is .*: (\S+) \(.* over \d+ benchmarks", line):
            ratios = {}
            for (label, new), cell in cells.items():
                if new == found[1]:
                    base, new = levels(stored, cell, label, "modelled")
                    ratios.setdefault(cell["benchmark"], []).append(math.log(new / base))
            agree(found[3], math.expm1(fmean(map(fmean, ratios.values()))))
        assert not numbers(line) or "".join(line.split()) in printed
    assert_all_read(read, ".answer")


def check_facts(read, stored, cell, label, metric):
    facts = dict(zip(read.texts("dialog dt"), read.texts("dialog dd"), strict=True))
    sides = cell["base"], cell["new"]
    base, new = levels(stored, cell, label, metric)
    agree(facts.pop("Change"), change(base, new), base, new)
    agree(facts.pop("Interval"), *cell["interval"])
    agree(facts.pop("Seeds"), *(len(stored.results(side, label)) for side in sides))
    assert facts.pop("Why", "") == cell["reason"] and facts.pop("Verdict") == cell["verdict"]
    times = levels(stored, cell, label, "modelled")
    agree(facts.pop("Modelled"), *([] if metric == "modelled" else [change(*times), *times]))
    for name in {"Instructions", "Transfers", "IPIs", "Waited"} & set(facts):
        agree(facts.pop(name), *levels(stored, cell, label, name.lower()))
    if "Typical operation" in facts:
        every = (
            [r["metrics"]["instructions"]["typical"] for r in stored.results(s, label)]
            for s in sides
        )
        typical = list(map(median_low, every))
        agree(facts.pop("Typical operation"), change(*typical), *typical)
    assert set(facts) == {"Benchmark", "Against", "Linux", "Built by", "Measured on"} - {
        "Benchmark" * (label == "batched")
    }
    (title,) = read.texts("#cell-title")
    assert all(shows(one, change(base, new)) for one in numbers(title.rstrip("?*wsc!")))


def check_sum(read, table, base, new):
    """Return the rows, which must add up to the cell's change."""
    if not (rows := read.rows(f"{table} tbody tr")):
        assert base == pytest.approx(new)
        return []
    (total,) = read.rows(f"{table} tfoot tr")
    agree(" ".join(total), new - base, base, new, slack=0.05)
    shown = [row[0].replace(",", "") for row in rows]
    rounding = sum(0.5 if abs(float(one)) >= 100 else 0.05 for one in shown)
    assert sum(map(float, shown)) == pytest.approx(new - base, abs=rounding)
    return rows


def check_functions(read, stored, cell, label, told):
    per = told["operations"]
    raw = [stored.functions(cell[side], label) for side in ("base", "new")]
    rows = check_sum(read, "#functions", *(own.total() for own in raw))
    assert [own.total() for own in raw] == pytest.approx(
        levels(stored, cell, label, "instructions")
    )
    steady = [f for f in told["functions"] if f["delta"] and not f["varies"]]
    named = [row for row in rows if row[1]]
    assert len(named) >= min(15, len(steady)) and not [r for r in rows if "no function" in r[3]]
    folded = {one["name"] for f in told["functions"] for one in f["inlined"]}
    for row, wanted in zip(named, steady[:15], strict=False):
        agree(row[0].lstrip("+-"), abs(wanted["delta"]) / per)
    for *figures, name in named:
        function = re.match(r"\S+( \[user\])?", name)[0]
        base, new = (own[function] for own in raw)
        if " with " in name or function in folded:
            (own,) = (
                f for f in told["functions"] if (f["name"], f["space"]) == (function, "kernel")
            )
            base, new = own["base"] / per, own["new"] / per
            moved = sorted((one["instructions"] / per for one in own["inlined"]), reverse=True)
            agree(name, *moved[:3])
        agree(" ".join(figures), new - base, base, new)
    varying = [f for f in told["functions"] if f["varies"]]
    for size, _, _, what in (row for row in rows if "seeds" in row[3]):
        agree(f"{size} {what}", sum(f["delta"] for f in varying) / per, len(varying))
    events = {name: one for name, one in told["events"].items() if one["base"] != one["new"]}
    for name, *figures, where in read.rows("#events tbody tr"):
        base, new = (events[name][side] / per for side in ("base", "new"))
        agree(" ".join(figures), base, new, (new - base) * NS[name], slack=0.05)
        for size, site in re.findall(r"(\S+) in (\S+)", where):
            counts = events[name]["functions"][site]
            agree(size, (counts["new"] - counts["base"]) / per)
        del events[name]
    assert not events


def check_model(read, stored, cell, label, told):
    base, new = levels(stored, cell, label, "modelled")
    middles = [weighed(stored.middle(cell[side], label, "modelled")[1]) for side in ("base", "new")]
    parts = {part["name"]: part["terms"] for part in told["parts"]}
    for *figures, words in check_sum(read, "#parts", base, new):
        (terms,) = (own for part, own in parts.items() if words.startswith(part))
        names = [term["name"] + "s" * (term["name"] == "instruction") for term in terms]
        sums = [sum(own.get(name, 0) for name in names) for own in middles]
        agree(" ".join(figures), sums[1] - sums[0], *sums, slack=0.05)
        for pair in re.findall(r": (\S+) to (\S+)", words):
            assert any(shows(pair[0], t["base"]) and shows(pair[1], t["new"]) for t in terms)
    times = {
        f["name"] + " [user]" * (f["space"] == "user" and f["name"][0] != "["): f
        for f in told["functions"]
    }
    for *figures, name in check_sum(read, "#times", base, new):
        if "no function" in name:
            assert abs(float(figures[0].replace(",", ""))) < 0.02 * max(base, new)
        elif figures[1]:
            own = times[re.match(r"\S+( \[user\])?", name)[0]]
            both = own["base_ns"], own["new_ns"]
            agree(" ".join(figures), both[1] - both[0], *both, slack=0.15)


def check_charts(read, stored, cell, label, metric, told):
    counted = stored.variants[:-1]
    every = [value for variant in counted for value in stored.each_boot(variant, label, metric)]
    assert read.plotted("svg[aria-label=Trend]") == [pytest.approx(every)]
    trend, samples = read.texts("dialog .chart .reading")
    agree(trend, *stored.each_boot(cell["new"], label, metric))
    middle = stored.level(cell["new"], label, "instructions")
    counts = (result["metrics"]["instructions"] for result in stored.results(cell["new"], label))
    ends = [one["quantiles"][-1] for one in counts if one["value"] == middle]
    assert any(shows(numbers(samples)[1], end) for end in ends)
    read.texts("svg[aria-label=Distributions]")

    if cell["modelled"]["decides"] or metric == "modelled":
        own, slack = told["modelled"]["functions"], 0.3
        base, new = (sum(f[f"{side}_ns"] for f in own) for side in ("base", "new"))
    else:
        (base, new), slack = levels(stored, cell, label, "instructions"), 0
    agree(read.texts("#flame .reading")[0], 0, 0, 0, base, new, new - base, slack=slack)
    callees = [
        [float(one.replace(",", "")) for one in row[:3]] for row in read.rows("#flame tbody tr")
    ]
    sums = [sum(column) for column in zip(*callees, strict=True)]
    assert sums == pytest.approx([new - base, base, new], abs=len(callees) / 2 + slack)
    lines = read.rows("#lines tbody tr")
    assert len(lines) == len(told["lines"][:12])
    for row, line in zip(lines, told["lines"], strict=False):
        agree(" ".join(row[:2]), line["base"], line["new"])


def check_settings(read, told):
    shown = read.rows("#settings tbody tr")
    wanted = {c["option"]: [c["base"] or "absent", c["new"] or "absent"] for c in told["kconfig"]}
    assert {row[0]: row[1:] for row in shown} == {
        k: [" ".join(v.split()) for v in own] for k, own in wanted.items()
    }
    for summary in read.texts("#settings summary"):
        agree(summary, len(shown) - 12)


def test_every_cell_in_full(page, swept, stored, judged):
    labels, read = benchmarks(page), Reader(page)
    explained = {}
    for view in ("headline", "primary"):
        choose(page, "Metric", view)
        metric = stored.metric("", view)
        for (label, variant), cell in judged(metric).items():
            if (label, variant) not in explained:
                sides = (f"sweep:{cell[side]}" for side in ("base", "new"))
                explained[label, variant] = swept.json("explain", label, *sides)
            told = explained[label, variant]
            open_cell(page, labels.index(label), stored.variants.index(variant))
            unfold(page)
            check_facts(read, stored, cell, label, metric)
            check_functions(read, stored, cell, label, told)
            check_model(read, stored, cell, label, told["modelled"])
            check_charts(read, stored, cell, label, metric, told)
            check_settings(read, told)
            read.texts(".command pre")
            assert_all_read(read, "dialog")
        page.keyboard.press("Escape")
    assert any(told["operations"] > 1 for told in explained.values())
    assert any(told["lines"] for told in explained.values())


def turn_to(page, name):
    page.locator("nav").get_by_role("link", name=name).click()
    settled(page)
    unfold(page)
    return Reader(page)


def test_the_costs_are_those_of_having_a_cause(page, stored, judged):
    read, without = turn_to(page, "Costs"), stored.variants[3]
    rows = read.rows(".bars tr")
    assert "getpid" in [row[0] for row in rows]
    for label, size, _, words in rows:
        cell = judged()[label, without]
        both = levels(stored, cell, label, "modelled")[::-1]
        agree(size.rstrip("?"), change(*both))
        interval = (change(1 + end, 1) for end in reversed(cell["interval"]))
        agree("".join(words.split(";")[:2]), *both, *interval)
    assert_all_read(read, "#costs")
    page.locator(".bars").get_by_role("link", name="getpid").click()
    settled(page)
    assert page.inner_text("#cell-title").startswith(f"getpid on {without} against ")


def test_the_curves_against_size_and_workers_lead_to_their_cells(page, stored):
    read, counted = turn_to(page, "Sizes and workers"), stored.variants[:-1]
    sizes = [[stored.level(v, f"mprotect={n}", "modelled") for n in (1, 10, 100)] for v in counted]
    label = "signal-threads@2"
    timed = [r["metrics"] for r in stored.results("running", label)]
    alone = median_low(m["rate"]["value"] / m["efficiency"]["value"] * 50 for m in timed)
    rates = [[alone, median_low(m["rate"]["value"] for m in timed)]]
    transfers = [[stored.level(variant, label, "transfers")] for variant in counted]
    for place, (wanted, along) in enumerate(
        ((sizes, (1, 10, 100)), (rates, (1, 2)), (transfers, (2,)))
    ):
        box = f"#workers .trends > :nth-child({place + 1})"
        assert read.plotted(f"{box} svg", not place) == [
            pytest.approx([v for own in wanted for v in own])
        ]
        agree(" ".join(read.rows(f"{box} thead tr")[0]), *along)
        for row, own in zip(read.rows(f"{box} tbody tr"), wanted, strict=True):
            agree(" ".join(row[1:]), *own)
        agree(*read.texts(f"{box} .reading"), along[-1], wanted[-1][-1])
    read.texts("#workers td span")
    assert_all_read(read, "#workers")
    page.locator("#workers tbody a").last.click()
    settled(page)
    assert page.inner_text("#cell-title").startswith(f"{label} on {counted[-1]}")
    assert "transfers" in page.inner_text("dialog dl") and page.locator("#lines").count()


def test_the_probes(page, swept, stored):
    read, counted = turn_to(page, "Probes"), stored.variants[:-1]
    told = {one["variant"]: one for one in swept.json("compare", "sweep")["overheads"]}
    ((_, *brief),) = read.rows(".overheads tbody tr")
    full = read.rows("#overheads details tbody tr")
    for place, variant in enumerate(counted):
        pair = "probe-control", "probe-kprobe"
        control, probed = (stored.level(variant, name, "instructions") for name in pair)
        agree(" ".join(brief[2 * place : 2 * place + 2]), probed - control, change(control, probed))
        before, after = (stored.level(variant, name, "modelled") * GHZ for name in pair)
        tallies = sum((Counter(r["tallies"]) for r in stored.results(variant, pair[1])), Counter())
        figures = control, probed, probed - control, after - before, change(control, probed)
        sums = (tallies[name] for name in ("firings", "expected", "dropped"))
        agree(" ".join(full[place]), *figures, *told[variant]["interval"], *sums)
    read.texts(".overheads thead, #overheads summary")
    assert_all_read(read, "#overheads")


def shown_change(page):
    fact = page.locator("dt:text-is('Change') + dd").inner_text()
    return numbers(fact)


@pytest.mark.parametrize(
    ("view", "model"),
    [("headline", []), ("headline", ["--model=own.toml"]), ("primary", []), ("icount", [])],
)
def test_a_copied_command_gives_the_figure_on_screen(swept, browser, kernels, view, model):
    """The run has one benchmark, as its commands do, so they boot the very same guests."""
    if not (swept.folder / "one").exists():
        variants = (f"--variant={name}" for name in kernels)
        swept("run", *variants, "--bench=small-mmap", "--boots=2", "--target=count", "--out=one")
        (swept.folder / "own.toml").write_text('like = "haswell"\nghz = 1.0\n')
    swept("report", "one", *model)
    options = {"permissions": ["clipboard-read", "clipboard-write"]}
    with opened(browser, swept.folder / "one/report.html", **options) as page:
        choose(page, "Metric", view)
        drawer, lines = open_cell(page, 0, 1), []
        _, base, new = shown_change(page)
        for command in drawer.locator(".command").all():
            command.get_by_role("button", name="Copy").click()
            command.get_by_role("status").filter(has_text="Copied").wait_for()
            lines.append(page.evaluate("navigator.clipboard.readText()"))
        assert drawer.get_by_text("Copied").count() == 1
    elsewhere = type(swept)(swept.folder / "elsewhere", swept.env)
    elsewhere.folder.mkdir(exist_ok=True)
    bisect, again, explain = (shlex.split(line)[1:] for line in lines)
    for words in (again, explain):
        assert re.search(f"{base}( to| +) ?{new}", " ".join(elsewhere(*words).stdout.split()))
    # The kernels between the two would only take time.
    ends = json.loads(elsewhere(*bisect, "--between", kernels[1], "--json").stdout)["ends"]
    for shown, side in ((base, "base_value"), (new, "new_value")):
        assert ends[side] == pytest.approx(float(shown.replace(",", "")), rel=0.01)


def test_a_command_of_a_larger_run_comes_within_the_interval(page, swept, stored, judged):
    drawer = open_cell(page, benchmarks(page).index("fork"), 2)
    words = shlex.split(drawer.locator(".command pre").nth(1).inner_text())
    (again,) = swept.json(*words[1:])["comparisons"]
    cell = judged()["fork", stored.variants[2]]
    assert again["unit"] == cell["unit"] and again["change"] == pytest.approx(
        cell["change"], abs=0.1
    )
    assert cell["interval"][0] < again["change"] < cell["interval"][1]


def test_a_bisection_s_page_has_its_lines_and_agrees_with_its_map(swept, browser, stored):
    good, middle, bad = stored.variants[:3]
    flags = f"--good={good}", f"--bad={bad}", f"--between={middle}", "--target=count"
    printed = swept("bisect", "fork", *flags, "--out=bisected").stdout
    with opened(browser, swept.folder / "bisected/report.html", **SCREENS[0]) as page:
        lines = page.locator(".search").text_content().splitlines()
        assert len(lines) > 20 and "\n".join(lines) in printed and not faults(page)
        step = page.locator(".changes [data-label='largest step'] a").inner_text()
        assert step.endswith(re.search(r"after: +(\S+)", printed)[1])
