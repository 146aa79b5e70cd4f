"""The timeline page, in a real browser, of traces whose every event is known."""

import http.client
import json
import re
import socket
import struct
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from kerndrift_analysis.trace import live, reader, samples, timeline
from support.browser import opened, settled
from support.timelines import cells, keep_only, painted, point, run, serving, view

pytestmark = pytest.mark.xdist_group("timeline")

MARKUP = "</script><img src=x onerror=alert(1)>"
START, STOP = "harness.SAMPLE_START", "harness.SAMPLE_STOP"
NAMES = [START, STOP, "sched.SWITCH", "sched.PREEMPT", "sched.WAKE", "ipi.SEND", "ipi.CALL_ENTER"]
NAMES += ["ipi.CALL_EXIT", "syscall.ENTER", "syscall.EXIT", "fault.USER", "trace.LOST"]
NAMES += ["trace.RESUMED", "app.JOB_BEGIN", "app.JOB_END", f"{MARKUP}.{MARKUP}"]
END = struct.pack("<IIQ", reader.END, 0, 0)


def beginning(**more):
    known = [{"subsystem": n, "event": 0, "name": name} for n, name in enumerate(NAMES)]
    names = {"task": {7: "bench", 8: "rival", 9: "helper"}, "syscall": {39: "getpid"}}
    text = json.dumps({"events": known, "names": names, "unit": "ns"} | more).encode()
    text += b" " * (-len(text) % 16)
    return reader.MAGIC + struct.pack("<IIIQ", 1, reader.FACTS, 0, len(text)) + text


def chunks(events):
    return b"".join(
        struct.pack("<IIQQII", reader.EVENTS, cpu, 16, time, NAMES.index(name), argument)
        for time, cpu, name, argument in events
    )


def sample(number, at, length=100):
    call = (at + 10, 0, "syscall.ENTER", 39), (at + length - 10, 0, "syscall.EXIT", 0)
    return [(at, 0, START, number), *call, (at + length, 0, STOP, number)]


# Twenty quick samples, and between them one that a rival interrupts.
STORY = [(0, 0, "sched.SWITCH", 7), (0, 1, "sched.SWITCH", 0), *sample(20, 10_000, 5000)]
STORY += [event for n in range(20) for event in sample(n, 500 * n + 100 + 15_000 * (n >= 10))]
STORY += [(10_500, 0, "sched.WAKE", 9), (10_600, 0, "ipi.SEND", 1), (10_700, 0, "fault.USER", 1)]
STORY += [(11_000, 1, "ipi.CALL_ENTER", 0), (11_300, 1, "ipi.CALL_EXIT", 0)]
STORY += [(11_700, 1, "sched.SWITCH", 9), (12_000, 0, "sched.PREEMPT", 8)]
STORY += [(14_000, 0, "sched.SWITCH", 7)]


@pytest.fixture
def shown(browser, tmp_path):
    def show(events=STORY, end=END, most=1000, options=None, **facts):
        (tmp_path / "t.kdt").write_bytes(beginning(**facts) + chunks(events) + end)
        trace = reader.read(tmp_path / "t.kdt")
        (tmp_path / "t.html").write_bytes(timeline.page(trace, samples.summarise(trace), most))
        return opened(browser, tmp_path / "t.html", ["blob:"], **options or {})

    return show


def test_it_opens_on_the_slowest_sample_with_its_causes_and_arrows(shown):
    with shown() as page:
        assert view(page) == [9250, 15750]
        assert cells(page, "#slowest")[0][:4] == ["20", "0", "5 µs", "50"]
        assert cells(page, "#slowest")[0][4].startswith(
            "2 µs task rival (8); 3 µs with no recorded"
        )
        assert page.inner_text("#arrows") == "Wake-ups in view: 1. IPIs: 1."
        assert painted(page, 13_500, 21) != painted(page, 14_500, 21) == painted(page, 11_500, 21)
        assert painted(page, 10_800, 60 + 21)[3], "the IPI's arrow is halfway to the next lane"
        for time, y, text in (
            (10_500, 59, "1.2 µs until sched.SWITCH on CPU 1"),
            (10_600, 59, "400 ns until ipi.CALL_ENTER on CPU 1"),
            (11_150, 66 + 48, "300 ns until ipi.CALL_EXIT"),
            (13_000, 30, "rival (8)On CPU 0 for 2 µs"),
        ):
            page.hover("#canvas", position=point(page, time, y))
            expect(page.locator("#tip")).to_contain_text(text)
        page.locator("#slowest").get_by_role("button", name="3", exact=True).click()
        assert view(page) == [1585, 1715]


def test_filters_apply_to_every_view(shown):
    with shown() as page:
        run(page)
        assert painted(page, 13_500, 21)[3] == painted(page, 13_500, 6)[3] == 255
        for title, labels, passing in (
            ("CPU", ["CPU 1"], 4),
            ("Subsystem", ["sched"], 6),
            ("Event", ["sched.WAKE", "fault.USER"], 2),
            ("Task", ["helper (9)"], 2),
        ):
            keep_only(page, title, *labels)
            # The example script drops the fault.
            passing -= "fault.USER" in labels
            expect(page.locator("#rows .event")).to_have_count(passing)
            assert page.inner_text("#passing") == f"{passing} of {len(STORY)}"
            assert not cells(page, "#slowest") and not painted(page, 13_500, 6)[3]
            assert [row[0] for row in cells(page, "#activities")] == ["ipi.CALL"] * (title == "CPU")
            wakes = int(title != "CPU")
            assert page.inner_text("#arrows") == f"Wake-ups in view: {wakes}. IPIs: 0."
            assert bool(painted(page, 13_500, 21)[3]) == (title != "Task")
            keep_only(page, title)
        assert len(cells(page, "#slowest")) == 10


def test_scripts_filter_group_fail_and_stop(shown, tmp_path):
    with shown() as page:
        assert not painted(page, 13_500, 70)[3]
        run(page, page.input_value("#script").replace("if (!edge)", "if (true)"))
        figures = ["21", "80 ns", "80 ns", "4.98 µs", "4.98 µs", "6.58 µs"]
        assert cells(page, "#activities") == [["getpid", *figures]]
        page.hover("#canvas", position=point(page, 13_500, 70))
        expect(page.locator("#tip")).to_have_text("getpid4.98 µs")
        assert painted(page, 13_500, 70)[3] == 255

        (tmp_path / "own.js").write_text("const filter = (e) => e.taskName === 'rival (8)' // it")
        page.set_input_files("#script-file", tmp_path / "own.js")
        expect(page.locator("#rows .event")).to_have_text(["14,0000rival (8)sched.SWITCHbench (7)"])
        assert run(page, "\nfunction filter(e) { e.no.such }").startswith("Line 2: TypeError")
        assert page.inner_text("#passing") == f"{len(STORY)} of {len(STORY)}"
        assert run(page, "function (").startswith("Line 1: SyntaxError")
        for unfinished in ("function filter(e) {\n  return 1;\n\n", "let a;\n/* a", "let a;\n`a"):
            assert run(page, unfinished).startswith("Line 2: SyntaxError")
        assert "leave out async" in run(page, "async function filter(e) { return false }")
        assert "define filter" in run(page, "let nothing;")
        assert "document is not defined" in run(page, "document.title = 1")
        assert "EvalError" in run(page, "eval('1')")
        page.fill("#script", "for (;;);")
        page.click("#run")
        page.click("#stop")
        assert run(page, "const filter = () => false") == "On. Activities: 0."
        assert page.inner_text("#passing") == f"0 of {len(STORY)}"


def test_the_list_and_the_lanes_follow_each_other(shown):
    with shown() as page:
        chosen = page.locator("#rows [aria-selected=true]")
        page.click("#canvas", position=point(page, 11_150, 66 + 48))
        expect(chosen).to_contain_text("11,0001idleipi.CALL_ENTER")
        page.locator("#list").evaluate("list => list.scrollTop = 1e9")
        expect(page.locator("#rows .event").last).to_contain_text("24,700")
        page.locator("#rows .event").last.click()
        assert view(page)[0] < 24_700 < view(page)[1]
        page.keyboard.press("Home")
        assert view(page)[0] < 0
        expect(chosen).to_contain_text("00unknownsched.SWITCH")
        for _ in range(3):
            page.press("#canvas", "ArrowRight")
        first = min(time for time, *_ in STORY if time >= view(page)[0])
        expect(page.locator("#rows span").first).to_have_text(f"{first:,}")
        assert page.locator("#rows .event").count() == 12


def test_mouse_keyboard_and_touch_move_the_view_on_a_narrow_screen(shown):
    options = {"has_touch": True, "viewport": {"width": 380, "height": 900}}
    with shown(options=options) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        page.press("#canvas", "+")
        assert view(page) == [9625, 12_875]
        page.hover("#canvas")
        y = page.locator("#canvas").bounding_box()["y"] + 30
        page.mouse.down()
        page.mouse.move(100, y)
        page.mouse.up()
        start, end = view(page)
        assert start > 10_250 and end - start == pytest.approx(3250)
        page.mouse.wheel(0, 200)
        expect(page.locator("#width")).to_have_text("5.36 µs in view")
        touch = page.context.new_cdp_session(page)
        for kind, places in ("Start", (150, 200)), ("Move", (150, 250)), ("End", ()):
            points = [{"x": x, "y": y, "id": n} for n, x in enumerate(places)]
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        expect(page.locator("#width")).to_have_text("2.68 µs in view")


def test_a_zoom_keeps_the_chosen_event_in_the_lanes_and_in_the_list(shown):
    with shown() as page:
        chosen = page.locator("#rows [aria-selected=true]")
        page.click("#canvas", position=point(page, 14_000, 59))
        for name, times in (("Zoom in", 8), ("Zoom out", 12), ("Show all", 1)):
            for _ in range(times):
                page.get_by_role("button", name=name).click()
                assert view(page)[0] < 14_000 < view(page)[1]
            page.wait_for_timeout(400)
            expect(chosen).to_contain_text("14,000")
        assert "It then runs for 10.7 µs" in page.inner_text("#chosen")


def test_a_reload_keeps_the_script_the_view_and_the_filters_and_back_undoes_a_jump(shown):
    with shown() as page:
        opening = view(page)
        run(page, "const filter = (event) => event.name !== 'fault.USER'")
        page.fill("#script", "// not run yet")
        keep_only(page, "CPU", "CPU 0")
        page.locator("#slowest").get_by_role("button", name="3", exact=True).click()
        before = view(page), page.inner_text("#passing")
        page.reload()
        settled(page)
        expect(page.locator("#script-state")).to_contain_text("On.")
        assert page.input_value("#script") == "// not run yet"
        assert (view(page), page.inner_text("#passing")) == before
        expect(page.locator("#chosen")).to_contain_text("harness.SAMPLE_START 3")
        page.go_back()
        expect(page.locator("#chosen")).not_to_contain_text("harness.SAMPLE_START 3")
        assert view(page) == opening
        page.click("#stop")
        page.goto(
            page.url.partition("#")[0] + "#from=x&to=1e999&chosen=-3&cpu=%0A%0A&task=only%0Az"
        )
        page.reload()
        settled(page)
        assert not page.inner_text("#script-state") and page.inner_text("#passing").startswith("0 ")


@pytest.mark.parametrize("width", [360, 1440])
def test_the_filters_stay_put_and_all_and_none_go_by_what_was_found(shown, width):
    with shown(options={"viewport": {"width": width, "height": 700}}) as page:
        panel = page.locator("#filter-Event")
        panel.locator("summary").click()
        boxes = panel.get_by_role("checkbox")
        expect(boxes.first).to_be_visible()

        def places():
            return [
                one.bounding_box() for one in (boxes.first, *page.locator("#filters summary").all())
            ]

        before = places()
        for number in range(6):
            boxes.nth(number).uncheck()
            assert places() == before
        panel.get_by_role("button", name="All").click()
        panel.get_by_role("searchbox").fill("SCHED")
        panel.get_by_role("button", name="None").click()
        assert page.inner_text("#passing") == f"{len(STORY) - 6} of {len(STORY)}"
        panel.get_by_role("searchbox").fill("")
        panel.get_by_role("button", name="None").click()
        panel.get_by_role("searchbox").fill("ipi")
        panel.get_by_role("button", name="All").click()
        assert page.inner_text("#passing") == f"3 of {len(STORY)}"
        page.keyboard.press("Escape")
        expect(panel.locator("summary")).to_be_focused()
        assert panel.locator("summary").inner_text() == "Event: only 3"


def test_a_pixel_in_which_a_task_ran_is_not_idle(shown):
    turns = [
        (n * 1000 + late, 0, "sched.SWITCH", task)
        for n in range(20_000)
        for late, task in ((0, 0), (990, 7))
    ]
    with shown(turns, most=10**6) as page:
        colours = {tuple(painted(page, time, 21)) for time in range(10**6, 19 * 10**6, 10**6)}
        assert colours == {(0x56, 0xB4, 0xE9, 255)}


def test_hostile_names_stay_text(shown):
    names = {"task": {7: MARKUP, 8: MARKUP}, "syscall": {39: "__proto__"}}
    events = [*STORY, (10_100, 0, NAMES[-1], 0)]
    with shown(events, names=names, title=MARKUP, notes=[MARKUP]) as page:
        run(page)
        page.hover("#canvas", position=point(page, 13_000, 30))
        for part in "#title", "#remarks", "#slowest", "#rows", "#tip":
            expect(page.locator(part)).to_contain_text(MARKUP)
        assert "__proto__" in page.inner_text("#activities")
        keep_only(page, "Event", NAMES[-1])
        keep_only(page, "Task", f"{MARKUP} (7)")
        expect(page.locator("#rows .event")).to_have_count(1)
        assert not page.locator("img").count()


def test_nothing_reaches_across_lost_events(shown):
    with shown([*STORY, (10_750, 0, "trace.LOST", 5), (10_950, 0, "trace.RESUMED", 0)]) as page:
        assert "5 events were lost" in page.inner_text("#remarks")
        assert page.inner_text("#arrows") == "Wake-ups in view: 0. IPIs: 0."
        assert painted(page, 10_850, 70)[3] and not painted(page, 10_400, 70)[3]
        assert [painted(page, time, 21)[3] for time in (10_400, 11_500, 13_500)] == [255, 0, 255]
        run(page)
        assert ["getpid", "20"] in [row[:2] for row in cells(page, "#activities")]


def test_own_programs_and_empty_and_cut_traces_open(shown):
    jobs = [(0, 0, "app.JOB_BEGIN", 0), (2500, 0, "app.JOB_END", 0)]
    with shown(jobs, end=END[:5], unit="instructions") as page:
        run(page)
        assert cells(page, "#activities") == [["app.JOB", "1", *["2,500 instructions"] * 5]]
        assert "cut short" in page.inner_text("#remarks") and not page.inner_text("#slowest")
    with shown([]) as page:
        page.click("#canvas")
        page.press("#canvas", "-")
        assert run(page) == "On. Activities: 0." and page.inner_text("#passing") == "0 of 0"


def test_a_long_trace_is_held_around_its_slowest_sample(shown):
    with shown(most=20) as page:
        assert f"holds 20 of the trace's {len(STORY)} events" in page.inner_text("#remarks")
        assert view(page) == [9250, 15750]
        assert "0 (not on this page)" in page.inner_text("#slowest")


def test_a_live_window_is_bounded_and_remembers_who_runs(tmp_path):
    path = tmp_path / "t.kdt"
    path.write_bytes(beginning() + chunks([*sample(0, 100), *sample(1, 300)]))
    tail = live.Tail(path, most=10)
    tail.refresh()
    for events in [(0, 0, "sched.SWITCH", 7)], sample(2, 500), sample(3, 700):
        with path.open("ab") as file:
            file.write(chunks(events))
        tail.refresh()
    assert tail.window.task.tolist() == [7] * 10
    assert (tail.count, tail.start, tail.window.time[-1]) == (17, 0, 800)
    with path.open("ab") as file:
        file.write(chunks([(750, 1, "trace.LOST", 1)]))
    tail.refresh()
    assert tail.window.task.tolist() == [7] * 7 + [reader.UNKNOWN_TASK] * 3


def test_live_follows_a_file_until_the_user_pans(browser, kerndrift):
    with (kerndrift.folder / "t.kdt").open("wb", buffering=0) as file:
        file.write(beginning() + chunks([*STORY, (40_000, 0, "fault.USER", 0)]))
        with serving(kerndrift, "t.kdt") as (address, finish):
            with opened(browser, address, ["blob:"]) as page:
                assert page.inner_text("#live") == "Live." and not page.inner_text("#remarks")
                run(page)
                file.write(chunks(sample(21, 50_000, 9000)))
                # The kernel's events may lag, and until they come it would seem uninterrupted.
                expect(page.locator("#live")).to_contain_text("wait for the kernel's events")
                assert cells(page, "#slowest")[0][0] != "21"
                file.write(chunks([(59_001, 0, "fault.USER", 0)]))
                expect(page.locator("#rows .event").last).to_contain_text("59,000")
                assert view(page)[1] > 59_000 and cells(page, "#slowest")[0][0] == "21"
                assert ["getpid", "22"] in [row[:2] for row in cells(page, "#activities")]
                page.press("#canvas", "+")
                page.press("#canvas", "ArrowLeft")
                before = view(page)
                file.write(chunks([*sample(22, 90_000), (90_101, 0, "fault.USER", 0)]))
                expect(page.locator("#passing")).to_contain_text(f"of {len(STORY) + 11}")
                assert view(page) == before
                page.get_by_role("button", name="Follow the end").click()
                assert view(page)[1] > 90_100
                file.write(END)
                expect(page.locator("#live")).to_have_text("The recording has ended.")
            assert finish("Serving until")["timeline"] == "timeline.html"


def test_live_answers_only_at_its_own_address(kerndrift):
    with socket.create_server(("127.0.0.1", 0)) as program:
        source = f"tcp://127.0.0.1:{program.getsockname()[1]}"
        with serving(kerndrift, source, "--out=got") as (address, finish), program.accept()[0]:
            parts = urlsplit(address)

            def status(path, host=parts.netloc):
                connection = http.client.HTTPConnection("127.0.0.1", parts.port)
                connection.request("GET", path, headers={"Host": host})
                with connection.getresponse() as answer:
                    return answer.status

            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{32}/", address)
            assert status(parts.path) == status(f"{parts.path}events") == 200
            assert status(parts.path, f"other.invalid:{parts.port}") == 403
            assert status("/") == status("/events") == status(f"{parts.path}trace.kdt") == 404
            assert finish("Receiving")["timeline"] == "got/timeline.html"


def test_a_real_benchmark_is_served_and_written(browser, kerndrift):
    with serving(kerndrift, "getpid", "--samples=300", "--out=run") as (address, finish):
        with opened(browser, address) as page:
            expect(page.locator("#live")).to_have_text("The recording has ended.")
            assert page.inner_text("#slowest .quiet").startswith("300 samples")
        first = finish("Serving until")
    assert first["timeline"] == "run/timeline.html"
    again = kerndrift.json("trace", "run", "--out=elsewhere")
    assert again["timeline"] == "elsewhere/timeline.html"
    with opened(browser, kerndrift.folder / again["timeline"]) as page:
        (start, end), slowest = view(page), first["slowest"][0]
        assert start < slowest["start"] and end - start < 2 * slowest["duration"]
    blocked = kerndrift.json("trace", "run", "--out=run/trace.kdt/page", status=3)
    assert blocked["timeline"] is None and "cannot write" in blocked["failures"][0]
