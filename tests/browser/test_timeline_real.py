"""The timeline of real guests, with every number worked out anew from the trace's bytes."""

import re
from collections import Counter, defaultdict
from math import ceil

import pytest
from playwright.sync_api import expect

from support.browser import opened
from support.page_checks import SCREENS, Reader, clipped, faults, unfold
from support.recomputed import agree, numbers
from support.recomputed_trace import SWITCHES, Stored, arrows
from support.timelines import keep_only, labels, painted, run, serving, view
from support.tool import Tool, own_cache

pytestmark = pytest.mark.xdist_group("real-timeline")

TRACED = {
    "fork": ["fork", "--samples=600"],
    "workers": ["anon-fault-threads@2", "--samples=300"],
    "wakeup": ["cross-cpu-wakeup", "--samples=300"],
    "lossy": [
        "cross-cpu-wakeup",
        "--samples=300",
        "--buffer=1024",
        "--flush-at=0",
        "--flush-every=5",
    ],
}


@pytest.fixture(scope="module")
def traced(tmp_path_factory, kernels):
    with own_cache() as env:
        tool = Tool(tmp_path_factory.mktemp("traces"), env)
        for name, flags in TRACED.items():
            tool("trace", *flags, f"--kernel={kernels[-1]}", "--target=count", f"--out={name}")
        yield tool


def shown(browser, traced, name, **options):
    options = options or {"viewport": {"width": 1440, "height": 900}}
    return opened(browser, traced.folder / name / "timeline.html", ["blob:"], **options)


def check_slowest(read, trace, printed):
    agree(*read.texts("#slowest p"), len(trace.lengths), trace.median)
    rows = read.rows("#slowest tbody tr")
    assert [trace.lengths[int(row[0])] for row in rows] == sorted(trace.lengths.values())[:-11:-1]
    gaps = [event.time for event in trace.named("trace.LOST", "trace.RESUMED")]
    for number, cpu, took, ratio, why in rows:
        (start, stop), length = trace.samples[int(number)], trace.lengths[int(number)]
        agree(f"{cpu} {took} {ratio}", start.cpu, length, length / trace.median)
        assert all("".join(part.split()) in printed for part in why.split("; "))
        if why.startswith("unknown"):
            assert gaps and min(gaps) <= stop.time
            continue
        causes = trace.causes(int(number))
        wanted = [
            f"{n:,} {name}" + f", {times} times" * (times > 1)
            for name, (n, times) in causes.items()
        ]
        *parts, own = why.split("; ")
        assert parts[:4] == wanted[:4]
        if rest := [length for length, _ in list(causes.values())[4:]]:
            agree(parts[4], sum(rest), len(rest))
        faults = [
            e
            for e in trace.named("fault.USER", "fault.KERNEL")
            if start.time <= e.time <= stop.time
        ]
        own_faults = sum(event.task == start.task for event in faults)
        agree(own, length - sum(n for n, _ in causes.values()), *[own_faults] * bool(own_faults))


def check_list(read, trace):
    ids = read.page.locator("#rows .event").evaluate_all("all => all.map(row => row.id)")
    rows = read.rows("#rows .event")
    for name, (time, cpu, task, kind, argument) in zip(ids, rows, strict=True):
        event = trace.events[int(name.removeprefix("event-"))]
        assert (time, int(cpu), task, kind) == (
            f"{event.time:,}",
            event.cpu,
            trace.task(event.task),
            event.name,
        )
        digits = re.findall(r"\d+\)?$", argument)
        assert (
            not digits
            or argument.startswith("error")
            or int(digits[0].strip(")")) == event.argument
        )
    assert len(rows) == 12


def check_lanes(page, trace):
    """Each mark of the axis is where its time is, and no label has a part of a number."""
    (start, end), width = view(page), page.locator("#canvas").bounding_box()["width"]
    written = labels(page)
    assert all(label["isWhole"] for label in written)
    whole = {*map(trace.task, {e.argument for e in trace.named(*SWITCHES)})}
    whole |= {f"{word}{n}" for n in trace.samples for word in ("sample ", "")} | {"CPU 0", "CPU 1"}
    for label in (label for label in written if re.search(r"\d", label["text"])):
        text, time = label["text"], start + (label["x"] - 54) / (width - 54) * (end - start)
        pixel = (end - start) / (width - 54)
        if label["on"] == "axis":
            assert int(text.replace(",", "")) == pytest.approx(time - 4 * pixel, abs=pixel)
        elif text.endswith("…"):
            assert any(re.match(re.escape(text[:-1]) + r"(?!(?<=\d)\d)", name) for name in whole)
        elif found := re.fullmatch(r"(?:sample )?(\d+)", text):
            assert (
                trace.samples[int(found[1])][0].time <= time <= trace.samples[int(found[1])][1].time
            )
        else:
            assert text in whole
    return written


@pytest.mark.parametrize("name", TRACED)
def test_every_number_is_that_of_the_stored_trace(browser, traced, name):
    trace = Stored(traced.folder / name / "trace.kdt")
    lost = sum(event.argument for event in trace.named("trace.LOST"))
    assert bool(lost) == (name == "lossy")
    with shown(browser, traced, name) as page:
        read, (start, end) = Reader(page), view(page)
        agree(*read.texts("#about"), len(trace.events), trace.events[-1].time, lost)
        for remark in read.texts("#remarks p"):
            assert "skipped" in remark or numbers(remark) == [f"{lost:,}"]
        check_slowest(read, trace, "".join(traced("trace", f"{name}/").stdout.split()))
        check_list(read, trace)
        assert check_lanes(page, trace)
        agree(*read.texts("#width"), end - start)
        agree(*read.texts("#passing"), len(trace.events), len(trace.events))
        number = max(trace.lengths, key=trace.lengths.get)
        first, last = trace.samples[number]
        agree(
            re.sub(r", in [^·]*", " ", *read.texts("#chosen")),
            *(number, first.time, first.cpu, last.time - first.time, last.cpu),
        )
        (counted,) = read.texts("#arrows")
        if not lost:
            in_view = (
                sum(any(start <= e.time <= end for e in ends) for ends in own)
                for own in arrows(trace)
            )
            agree(counted, *in_view)

        page.fill(
            "#script",
            """function group(e, { begin, end }) {
            if (e.name === "syscall.ENTER") begin(e.task, e.detail);
            if (e.name === "syscall.EXIT") end(e.task); }""",
        )
        run(page)
        calls, begun, losing = defaultdict(list), {}, 0
        for event in trace.events:
            losing = max(0, losing + (event.name == "trace.LOST") - (event.name == "trace.RESUMED"))
            if losing:
                begun.clear()
            elif event.name == "syscall.ENTER":
                begun[event.task] = event
            elif event.name == "syscall.EXIT" and (entry := begun.pop(event.task, None)):
                calls[trace.names["syscall"].get(entry.argument, "")].append(
                    event.time - entry.time
                )
        agree(*read.texts("#script-state"), sum(map(len, calls.values())))
        for call, *figures in read.rows("#activities tbody tr"):
            own = sorted(calls.pop(call))
            ranks = (own[ceil(percent * len(own) / 100) - 1] for percent in (50, 99))
            agree(" ".join(figures), len(own), own[0], *ranks, own[-1], sum(own))
        assert not calls
        page.wait_for_timeout(400)
        check_list(read, trace)
        read.texts("#title, #legend span:last-child, #script, #slowest")
        assert not [word for word in read.unread("main") if numbers(word)]


def test_a_task_is_counted_as_often_as_its_lane_shows_it(traced):
    """Softirqs interrupt the threads that run them, and each of those made one time more."""
    trace, counted = Stored(traced.folder / "fork/trace.kdt"), Counter()
    for sample in traced.json("trace", "fork/")["slowest"]:
        start, stop = trace.samples[sample["number"]]
        within = (e for e in trace.named(*SWITCHES) if start.time <= e.time <= stop.time)
        bars = Counter(trace.task(event.argument) for event in within)
        for cause in (cause for cause in sample["causes"] if cause["kind"] == "task"):
            assert cause["times"] == bars[cause["name"]]
            counted[cause["name"]] += 1
    assert counted


def test_a_wake_up_and_its_ipi_cross_the_lanes(browser, traced):
    trace = Stored(traced.folder / "wakeup/trace.kdt")
    start, stop = trace.samples[max(trace.lengths, key=trace.lengths.get)]
    with shown(browser, traced, "wakeup") as page:
        assert "take turns" in page.inner_text("#about")
        assert {"CPU 0", "CPU 1"} <= {label["text"] for label in labels(page)}
        for own in arrows(trace):
            crossing = [
                (a, b) for a, b in own if start.time <= a.time <= stop.time and a.cpu != b.cpu
            ]
            sender, receiver = crossing[0]
            place = f"chosen={trace.events.index(sender)}&from={start.time}&to={stop.time}"
            page.goto(f"{page.url.partition('#')[0]}#{place}")
            until = f"until {receiver.name} on CPU {receiver.cpu}"
            told = f"{receiver.time - sender.time:,} instructions {until}"
            expect(page.locator("#chosen")).to_contain_text(told)
            # Between the lanes' strips there is nothing but arrows.
            times = range(sender.time, receiver.time, max(1, (receiver.time - sender.time) // 60))
            assert any(painted(page, time, 64)[3] for time in times[3:])
        keep_only(page, "CPU", "CPU 0")
        assert page.inner_text("#passing").startswith(
            f"{sum(not e.cpu for e in trace.events):,} of"
        )


def test_each_worker_of_a_scaling_benchmark_runs_in_its_own_lane(browser, traced):
    with shown(browser, traced, "workers") as page:
        for _ in range(6):
            page.press("#canvas", "-")
        workers = {
            one["text"]
            for one in labels(page)
            if re.fullmatch(r"anon-fault.* \(\d+\)", one["text"])
        }
        assert len(workers) == 2


def test_lost_events_are_hatched_in_every_lane(browser, traced):
    trace = Stored(traced.folder / "lossy/trace.kdt")
    lost = trace.named("trace.LOST")[0].time
    resumed = next(event.time for event in trace.named("trace.RESUMED") if event.time > lost)
    address = (traced.folder / "lossy/timeline.html").as_uri()
    with opened(browser, f"{address}#from={2 * lost - resumed}&to={resumed}") as page:
        assert "events were lost, because a buffer was full" in page.inner_text("#remarks")
        assert all(painted(page, (lost + resumed) / 2, y)[3] for y in (2, 68))
        page.hover(
            "#canvas", position={"x": page.locator("#canvas").bounding_box()["width"] * 0.8, "y": 2}
        )
        expect(page.locator("#tip")).to_contain_text("Events were lost here.")


@pytest.mark.parametrize(
    "screen", SCREENS, ids=lambda s: f"{s['viewport']['width']}-{s['color_scheme']}"
)
@pytest.mark.parametrize("name", ["fork", "lossy"])
def test_no_number_is_clipped_no_control_is_hidden_and_axe_passes(browser, traced, name, screen):
    trace = Stored(traced.folder / name / "trace.kdt")
    with shown(browser, traced, name, **screen) as page:
        for _ in range(10):
            check_lanes(page, trace)
            page.press("#canvas", "-")
        run(page)
        unfold(page)
        assert page.locator("#slowest tbody tr:visible").count() == 10
        assert page.locator("#slowest").evaluate("box => box.scrollHeight <= box.clientHeight + 8")
        assert not faults(page)
        page.locator("#list").press("End")
        assert not clipped(page)
        page.locator("#filter-Task summary").click()
        assert not faults(page)


def test_live_follows_a_guest_with_two_cpus(browser, kerndrift, kernels):
    flags = f"--kernel={kernels[-1]}", "--target=count", "--samples=4000", "--out=out"
    with serving(kerndrift, "cross-cpu-wakeup", *flags) as (address, finish):
        with opened(browser, address) as page:
            page.wait_for_function("() => /[1-9]/.test(passing.textContent)", timeout=300_000)
            assert page.inner_text("#live").startswith("Live.")
            early = page.inner_text("#passing")
            expect(page.locator("#live")).to_have_text("The recording has ended.", timeout=300_000)
            assert page.inner_text("#passing") != early
            assert {"CPU 0", "CPU 1"} <= {label["text"] for label in labels(page)}
            page.locator("#slowest button").first.click()
            expect(page.locator("#arrows")).to_contain_text(re.compile(r"IPIs: [1-9]"))
            rows = Reader(page).rows("#slowest tbody tr")
        told = finish("Serving until")
    assert [int(row[0]) for row in rows] == [sample["number"] for sample in told["slowest"]]
