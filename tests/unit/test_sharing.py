"""Verdicts on transfers, and the naming and matching of the lines that move."""

import random

import pytest
from msgspec import structs

from kerndrift.kernels.data import Layout, Types, Variables
from kerndrift.spec.plan import Plan
from kerndrift.targets.qemu import sharing
from kerndrift.targets.qemu.naming import Moved, Namer, Site
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.compare.measured import window_edge
from kerndrift_analysis.compare.verdicts import compare_run
from kerndrift_analysis.compare.verdicts_table import own_mark
from kerndrift_analysis.compare.verdicts_text import in_words
from kerndrift_analysis.explain import lines
from kerndrift_analysis.formats.profiles import Line
from kerndrift_analysis.formats.records import Metric, Variant
from support.made_runs import result, run_of


def cell_of(base, new):
    """Each side is a list of (instructions, transfers), one for each boot."""

    def boot(instructions, transfers):
        figures = {"instructions": instructions, "transfers": transfers}
        metrics = {name: Metric.of(name, value) for name, value in figures.items()}
        return [result("op", metrics, workers=2, averaged=True)]

    sides = [
        (Variant(name=name, target="count"), [boot(*one) for one in boots])
        for name, boots in (("old", base), ("new", new))
    ]
    (cell,) = compare_run(run_of(sides, counted=True)).comparisons
    return cell


@pytest.mark.parametrize(
    ("new", "verdict", "mark", "words"),
    [
        ((1000, 2), "unchanged", "=", []),
        ((1000, 2.03), "unchanged", "=", []),
        ((1000, 3), "slower", "=s", ["more transfers: 2 to 3"]),
        ((1000, 0), "faster", "=s", ["fewer transfers: 2 to 0"]),
        ((990, 3), "slower", "-1.0%s", ["1.0% fewer instructions", "more transfers"]),
        ((700, 3), "inconclusive", "-30%s", ["30% fewer instructions", "more transfers"]),
        ((1300, 1), "inconclusive", "+30%s", ["30% more instructions", "fewer transfers"]),
        ((1300, 3), "slower", "+30%s", ["30% more instructions", "more transfers"]),
    ],
)
def test_a_row_says_both_and_is_never_just_faster(new, verdict, mark, words):
    cell = cell_of([(1000, 2)] * 3, [new] * 3)
    assert (cell.benchmark, cell.workers, cell.verdict, cell.more_boots) == ("op", 2, verdict, 0)
    assert own_mark(cell) == mark
    assert all(phrase in in_words(cell) for phrase in words)


def test_fewer_instructions_are_not_faster_while_transfers_may_have_risen():
    cell = cell_of([(1000, 0.2), (1000, 0.4)], [(500, 0.6), (500, 0.8)])
    assert (cell.verdict, cell.before_sharing) == ("inconclusive", "faster") and cell.more_boots
    assert "may cause more transfers" in in_words(cell)


def test_noise_in_transfers_earns_no_verdict_and_a_new_line_does():
    draw = random.Random(1)
    for _ in range(200):
        level, noise = draw.choice([0, 0.5, 4]), draw.uniform(0, 0.05)
        base, same = ([(1000, level + draw.uniform(0, noise)) for _ in range(4)] for _ in "ab")
        assert cell_of(base, same).transfers.verdict == "unchanged"
        assert cell_of(base, [(n, moved + 1) for n, moved in same]).verdict == "slower"


def test_a_line_that_luck_adds_needs_enough_seeds():
    """An object straddles two lines in some boots, so two seeds a side can all differ."""
    verdicts = [cell_of([(1000, 1)] * seeds, [(1000, 2)] * seeds) for seeds in (1, 2, 3)]
    assert [cell.verdict for cell in verdicts] == ["inconclusive", "inconclusive", "slower"]
    assert verdicts[1].more_boots == 1


def test_a_rise_that_the_noise_could_hide_is_not_called_unchanged():
    base, new = [0.16, 0.3, 0.17, 0.26, 0.2, 0.22], [0.46, 0.42, 0.48, 0.5, 0.44, 0.47]
    verdicts = [
        cell_of(*([(1000, moved) for moved in side[:seeds]] for side in (base, new))).transfers
        for seeds in range(2, 7)
    ]
    assert verdicts[0].more_boots and verdicts[-1].verdict == "slower"
    assert "unchanged" not in {aside.verdict for aside in verdicts}


@pytest.mark.parametrize(("period", "is_exact"), [(128, True), (256, True), (127, False)])
def test_a_rare_cost_is_no_doubt_if_the_samples_span_whole_periods(period, is_exact):
    raw = tuple(100_000 if n % period == 5 else 1000 for n in range(512))
    metric = Metric.of("instructions", sum(raw) / 512, sorted(raw), raw=raw, typical=1000)
    assert window_edge(metric, 512) == pytest.approx(1 if is_exact else 1.5 * 99_000 / 512)


def test_workers_are_swept_for_what_has_them():
    def labels(**keys):
        return [(task.name, task.workers) for _, task in Plan(**keys).sweep()]

    assert labels(benchmarks=("getpid,dup-threads",)) == [("getpid", 0), ("dup-threads", 2)]
    swept = labels(benchmarks=("dup-threads", "dup-processes@8"), workers=(4, 1, 4))
    assert swept == [("dup-processes", 8), ("dup-threads", 1), ("dup-threads", 4)]
    assert {name.rpartition("-")[2] for name, _ in labels(workers=3)} == {"processes", "threads"}
    for pattern, cause in (("getpid@2", "has no workers"), ("dup-threads@5000", "limit of 1,024")):
        with pytest.raises(InputError, match=cause):
            labels(benchmarks=(pattern,))


LISTING = """\
0000000000000000 A __per_cpu_start
0000000000000040 A queue
0000000000001000 A __per_cpu_end
ffffffff82000000 T init_task
ffffffff83000000 B __bss_start
ffffffff83000000 b hits
ffffffff83000008 b __softirq_pending
ffffffff83000010 B __bss_stop
ffffffff84000000 B _end
"""
PER_CPU = 0xFFFF888007000000
TYPES = Types(
    structs={
        "kmem_cache": Layout("", 12, [("size", 0, 4), ("object_size", 4, 4), ("refcount", 8, 4)]),
        "thing": Layout("thing", 96, [("lock", 32, 8), ("a", 40, 8), ("b", 40, 8), ("c", 40, 8)]),
    },
    variables={"queue": Layout("list", 16, [("next", 0, 8), ("prev", 8, 8)])},
)
CACHES = [
    ("thing", [96 << 32 | 96, 1]),
    ("thing", [96 << 32 | 96, 2]),
    ("thing", [128 << 32 | 128, 1]),
]


def named(tmp_path, place, cache=-1, written=0xFF, used=0xFF, listing=LISTING, types=TYPES):
    (tmp_path / "map").write_text(listing)
    stacks = ("_raw_spin_lock", "lockref_get", "dget.isra.0", "dput", "close", "[all]")
    site = Site(place, cache, stacks, 2, 2 * bool(written & used), written, used, written & used)
    moved = Moved(first_node=0, per_cpu_offsets=[PER_CPU], caches=CACHES, sites=[site])
    (line,) = sharing.lines(moved, Namer(Variables.read(tmp_path / "map"), types))
    assert (line.transfers, line.readers, line.writers) == (
        2,
        ("dget > _raw_spin_lock",),
        ("dput",),
    )
    return lines.described(line), line.sharing, line.written, line.used


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        (
            {"place": 0xFFFFFFFF83000000, "used": 0xFF00},
            ("hits", "false", ("hits",), ("__softirq_pending",)),
        ),
        (
            {"place": PER_CPU + 0x40, "written": 0xFF00, "used": 0xFFFF},
            ("per-CPU queue, a struct list", "true", ("queue.prev",), ("queue.prev",)),
        ),
        (
            {"place": 128, "cache": 0, "used": 0xFF00},
            ("struct thing in slab cache thing, offset 32", "false", ("lock",), ("a union",)),
        ),
    ],
)
def test_a_line_is_named_by_symbols_and_types(tmp_path, site, expected):
    assert named(tmp_path, **site) == expected


@pytest.mark.parametrize(
    "site",
    [
        pytest.param({"place": 0xFFFFFFFF83000040}, id="past the end of a section"),
        pytest.param({"place": 0xFFFFFFFFC0000000}, id="a module's"),
        pytest.param({"place": PER_CPU + 0x1000}, id="allocated per CPU"),
        pytest.param(
            {"place": 0xFFFFFFFF83000000, "listing": LISTING.replace("init_task", "_stext")},
            id="no KALLSYMS_ALL",
        ),
        pytest.param({"place": 128, "cache": 1}, id="a merged cache"),
        pytest.param({"place": 128, "cache": 2}, id="a namesake of another size"),
        pytest.param({"place": 128, "cache": 0, "types": Types()}, id="no BTF"),
    ],
)
def test_what_cannot_be_known_is_not_guessed(tmp_path, site):
    what, _, written, used = named(tmp_path, **site)
    assert what.endswith("unknown") and not written and not used


def test_lines_are_matched_across_kernels_by_their_members_and_add_up():
    def line(transfers, offset, *written):
        fields = {"sharing": "true", "kind": "slab", "cache": "mm_struct", "written": written}
        return Line(transfers=transfers, offset=offset, readers=(f"f{offset}",), **fields)

    base = [line(1, 0, "users"), line(2, 64, "lock", "owner"), line(0.5, 128, "gone")]
    new = [line(3, 0, "lock"), line(1, 64, "users"), structs.replace(base[2], sharing="false")]
    rows = [(row.base, row.new, row.sharing) for row in lines.changes(base, new)]
    assert rows[:2] == [(2, 3, "true"), (1, 1, "true")]
    assert sorted(rows[2:]) == [(0, 0.5, "false"), (0.5, 0, "true")]
