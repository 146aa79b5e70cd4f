"""bpf estimate and bpf check, on objects that clang makes, with prices that are easy to add up."""

import json
import subprocess
import sysconfig
from typing import get_args

import pytest

from kerndrift_analysis.bpf.prices import Kind
from support.tool import ROOT

HEAD = """
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#define MAP(name, kind, count, bytes) struct { __uint(type, BPF_MAP_TYPE_##kind); \\
    __uint(max_entries, count); __uint(key_size, 4); __uint(value_size, bytes); } name SEC(".maps")
#define TICK bpf_ktime_get_ns()
#define ANY bpf_get_prandom_u32()
char licence[] SEC("license") = "GPL";
"""
LISTING_1 = """
static long simple(__u32 i, void *c) { bpf_printk("foo"); return 0; }
static long inner(__u32 i, void *c) { bpf_loop(1000, simple, 0, 0); return 0; }
static long outer(__u32 i, void *c) { bpf_loop(1000, inner, 0, 0); return 0; }
SEC("kprobe/vfs_read") int nested(void *c) { bpf_loop(2000, outer, 0, 0); return 0; }
"""


def price(name, best, worst=None, **more):
    return {"name": name, "best": best, "average": best, "worst": worst or best, **more}


def prices(variant="k", tick=1, unit="instructions", each=0):
    """Instructions are free unless `each` is given, so a figure counts the calls of TICK."""
    helpers = [price("ktime_get_ns", tick), price("trace_printk", 10)]
    helpers += [price(name, 0) for name in ("get_prandom_u32", "loop", "for_each_map_elem")]
    helpers += [price(name, 0, per_iteration=True) for name in ("loop", "for_each_map_elem")]
    helpers += [
        price("map_lookup_elem", 2, 3, map_type="array"),
        price("map_lookup_elem", 20, 30, map_type="hash"),
        price("map_lookup_elem", 50, 900, map_type="hash", contended=True),
        *(price("probe_read_kernel", n, size=n, size_from="r2") for n in (8, 32, 128)),
    ]
    kinds = {kind: {"best": each, "worst": each} for kind in get_args(Kind)}
    return {"variant": variant, "unit": unit, "instructions": kinds, "helpers": helpers}


def compiled(tool, source, cpu="v2", debug=True, name="p"):
    (tool.folder / f"{name}.c").write_text(HEAD + source)
    headers = f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}"
    flags = ["-O2", "-target", "bpf", f"-mcpu={cpu}", "-idirafter", headers, *["-g"] * debug]
    subprocess.run(["clang", *flags, "-c", f"{name}.c"], cwd=tool.folder, check=True)
    return f"{name}.o"


@pytest.fixture
def tool(kerndrift):
    (kerndrift.folder / "prices.json").write_text(json.dumps({"format": 1, "prices": [prices()]}))
    return kerndrift


def estimated(tool, name, *flags):
    (found,) = tool.json("bpf", "estimate", name, "--prices=prices.json", *flags)["estimates"]
    return {program["name"]: program for program in found["programs"]}


LOOP = '_Pragma("nounroll") for'
OPAQUE = 'asm volatile("" : "+r"(n));'
BOUNDED = {
    "beyond_the_packet": ('asm volatile("r0 = *(u8 *)skb[23]" ::: "r0"); TICK;', 0, 1),
    "branches": ("if (ANY & 1) { TICK; TICK; TICK; } else TICK;", 1, 3),
    "many_branches": ("if (ANY & 1) TICK; " * 80, 0, 80),
    "counted": (f"{LOOP} (int i = 0; i < 37; i++) TICK;", 37, 37),
    "down_in_threes": (f"{LOOP} (long i = 100; i > 0; i -= 3) TICK;", 34, 34),
    "triangle": (f"{LOOP} (int i = 0; i < 10; i++) {LOOP} (int j = 0; j < i; j++) TICK;", 45, 45),
    "left_early": (f"{LOOP} (int i = 0; i < 9; i++) {{ TICK; if (ANY & 1) break; }}", 1, 9),
    "masked": (f"int n = ANY & 15; {LOOP} (int i = 0; i < n; i++) TICK;", 0, 15),
    "tested": (
        f"long n = TICK; if (n > 20) return 0; {OPAQUE} {LOOP} (long i = 0; i < n; i++) TICK;",
        1,
        21,
    ),
    "in_the_stack": ("for (volatile int i = 0; i < 12; i++) TICK;", 12, 12),
    "by_pointer": (f"{LOOP} (long *p = table; p != table + 7; p++) *p = TICK;", 7, 7),
    "calls": ("ticks(3); ticks(5);", 8, 8),
    "callback": ("bpf_loop(6, tick, 0, 0);", 6, 6),
    "callback_that_may_stop": ("bpf_loop(6, may_stop, 0, 0);", 1, 6),
    "callback_up_to": ("bpf_loop(ANY & 63, tick, 0, 0);", 0, 63),
    "over_an_array": ("bpf_for_each_map_elem(&array, visit, 0, 0);", 4 * 5, 4 * 5),
    "over_a_hash": ("bpf_for_each_map_elem(&hash, visit, 0, 0);", 0, 100 * 5),
    "up_to_the_first": ("bpf_for_each_map_elem(&hash, first, 0, 0);", 0, 1),
    "read_by_a_callee": ("long n[2] = { 4, ANY }; peek(n + 1); bpf_loop(n[0], tick, 0, 0);", 4, 4),
    "by_map_type": ("int k = 0; bpf_map_lookup_elem(&array, &k);", 2, 3),
    "either_map": ("int k = 0; bpf_map_lookup_elem(ANY & 1 ? (void *)&array : &hash, &k);", 2, 30),
    "between_sizes": ("bpf_probe_read_kernel(table, 20, c);", 8, 32),
    "beyond_sizes": ("bpf_probe_read_kernel(table, 256, c);", 128, 256),
    "bounded_size": ("bpf_probe_read_kernel(table, ANY & 127, c);", 8, 128),
}
UNKNOWN = {
    "tail": ("bpf_tail_call(c, &programs, 1);", "bpf_tail_call goes on"),
    "endless": (f"long n = TICK; {LOOP} (long i = 0; i < n; i++) TICK;", "loop has no known bound"),
    "spinning": ("while (ANY) TICK;", "loop has no known bound"),
    "set_by_the_loader": (f"{LOOP} (int i = 0; i < limit; i++) TICK;", "loop has no known bound"),
    "overwritten": (
        f"long n = 3; bpf_probe_read_kernel(&n, 8, c); {LOOP} (long i = 0; i < n; i++) TICK;",
        "loop has no known bound",
    ),
    "relocated": (
        "bpf_loop(__builtin_preserve_field_info(((struct task *)0)->pid, 1), tick, 0, 0);",
        "bpf_loop has no known bound",
    ),
    "set_behind_a_pointer": (
        "long n[2] = { 4, ANY }; poke(n + 1); bpf_loop(n[0], tick, 0, 0);",
        "bpf_loop has no known bound",
    ),
    "map_in_a_struct": (
        "void *m = &lru; int k = 0; look(&m, &k, &array);",
        "a map that is not known",
    ),
    "any_rounds": ("bpf_loop(ANY, tick, 0, 0);", "bpf_loop has no known bound"),
    "unmeasured": ("if (ANY == 7) bpf_send_signal(9);", "bpf_send_signal has not been measured"),
    "other_map": ("int k = 0; bpf_map_lookup_elem(&lru, &k);", "on a map of type lru_hash"),
    "any_size": ("bpf_probe_read_kernel(table, ANY, c);", "a size with no known bound"),
    "kfunc": ("bpf_rcu_read_lock();", "function bpf_rcu_read_lock has not been measured"),
}
SHARED = f"""
MAP(array, ARRAY, 4, 8); MAP(lru, LRU_HASH, 9, 8); MAP(hash, HASH, 100, 8);
MAP(programs, PROG_ARRAY, 2, 4);
long table[32];
const volatile int limit = 5;
struct task {{ int pid; }} __attribute__((preserve_access_index));
extern void bpf_rcu_read_lock(void) __ksym;
static __noinline int ticks(int n) {{ {LOOP} (int i = 0; i < n; i++) TICK; return 0; }}
static __noinline void peek(long *p) {{ table[0] = *(volatile long *)p; }}
static __noinline void poke(long *p) {{ if (*p) p[-1] = 1000; }}
static __noinline int look(void *volatile *m, int *k, void *other)
{{ return bpf_map_lookup_elem(*m, k) || bpf_map_lookup_elem(other, k); }}
static long first(void *m, void *k, void *v, void *c) {{ TICK; return 1; }}
static long tick(__u32 i, void *c) {{ TICK; return 0; }}
static long may_stop(__u32 i, void *c) {{ return TICK & 1; }}
static long visit(void *m, void *k, void *v, void *c) {{ bpf_loop(5, tick, 0, 0); return 0; }}
"""


def programs(cases):
    bodies = ((name, body) for name, (body, *_) in cases.items())
    return SHARED + "".join(f'SEC("xdp") int {n}(void *c) {{ {b} return 0; }}\n' for n, b in bodies)


@pytest.mark.parametrize("cpu", ["v1", "v2", "v3"])
def test_branches_loops_calls_and_callbacks_are_counted_exactly(tool, cpu):
    found = estimated(tool, compiled(tool, programs(BOUNDED), cpu))
    ranges = {name: (one["best"], one["worst"]) for name, one in found.items()}
    assert ranges == {name: tuple(wanted) for name, (_, *wanted) in BOUNDED.items()}
    for one in found.values():
        assert sum(step["cost"] for step in one["path"] if not step["depth"]) == one["worst"]


@pytest.mark.parametrize("cpu", ["v1", "v3"])
def test_what_is_not_known_is_named_and_never_counts_as_zero(tool, cpu):
    found = estimated(tool, compiled(tool, programs(UNKNOWN), cpu))
    for name, (_, reason) in UNKNOWN.items():
        (unknown,) = found[name]["unknowns"]
        assert found[name]["worst"] is None and reason in unknown["reason"], name
        assert f"int {name}(" in unknown["source"] or unknown["function"] == "look"


def test_the_worst_path_is_printed_with_its_source_lines(tool):
    source = """static long tick(__u32 i, void *c) { TICK; return 0; }
SEC("xdp") int rare(void *c)
{
    if (ANY > 10)
        bpf_printk("common");
    else
        bpf_loop(5000, tick, 0, 0);
    return 0;
}"""
    text = tool("bpf", "estimate", compiled(tool, source), "--prices=prices.json").stdout
    (line,) = (line for line in text.splitlines() if "bpf_loop(5000" in line)
    assert line.split()[:3] == ["5,000", "1", f"p.c:{HEAD.count(chr(10)) + 7}"]
    assert "5,000 rounds" in line and "common" not in text
    bare = tool("bpf", "estimate", compiled(tool, source, debug=False), "--prices=prices.json")
    assert "rare+" in bare.stdout and "5,000" in bare.stdout


def test_stopping_at_the_first_element_may_still_search_every_bucket(tool):
    own = prices()
    own["helpers"].append(price("for_each_map_elem", 0, 7, per_iteration=True))
    (tool.folder / "prices.json").write_text(json.dumps({"format": 1, "prices": [own]}))
    (found,) = estimated(tool, compiled(tool, programs({"a": BOUNDED["up_to_the_first"]}))).values()
    assert found["worst"] == 100 * 7 + 1


def test_contention_counts_only_when_asked_for(tool):
    cases = {"find": ("int k = 0; bpf_map_lookup_elem(&hash, &k);",), "other": ("",)}
    name = compiled(tool, programs(cases))
    assert estimated(tool, name)["find"]["worst"] == 30
    (only,) = estimated(tool, name, "--contended", "--program=find").values()
    assert only["worst"] == 900


def test_a_hundred_thousand_instructions_are_added_up(tool):
    (tool.folder / "prices.json").write_text(json.dumps({"format": 1, "prices": [prices(each=1)]}))
    block = r".rept 25000\n call 7\n if r0 > 5 goto +2\n r6 += r0\n call 5\n .endr"
    source = f'SEC("xdp") int large(void *c) {{ asm volatile("{block}" ::: "r6"); return 0; }}'
    (found,) = estimated(tool, compiled(tool, source)).values()
    assert 0 < found["best"] - 25_000 < 5 and 0 < found["worst"] - 75_000 < 5


def test_a_policy_holds_on_every_kernel_of_a_series(tool):
    series = {"format": 1, "prices": [prices("old", 1), prices("new", 2)]}
    (tool.folder / "prices.json").write_text(json.dumps(series))
    cases = {"counted": BOUNDED["counted"]}
    name = compiled(tool, programs(cases) + 'SEC("tc") int free_(void *c) { return 0; }')

    def check(text, status, object_=name):
        (tool.folder / "policy.toml").write_text(text)
        flags = "--prices=prices.json", "--policy=policy.toml"
        found = tool.json("bpf", "check", object_, *flags, status=status)["rulings"]
        return [ruling["verdict"] for ruling in found]

    assert check("[instructions]\nxdp = 74\nsched_cls = 1", 0) == ["within"] * 4
    assert check('[instructions]\n"*" = 999\n"x*" = 73', 1) == [*["within"] * 2, "breach", "within"]
    short = compiled(tool, 'SEC("tp/a/b") int t(void *c) { return TICK; }', name="short")
    for key in ("tp", '"tracepoint/*"', '"tp/a/*"'):
        assert check(f'[instructions]\n"*" = 9\n{key} = 1', 1, short) == ["within", "breach"]
    unknown = compiled(tool, programs({"tail": UNKNOWN["tail"]}), name="tail")
    assert check("[instructions]\nxdp = 1e20", 1, unknown) == ["unknown"] * 2
    for text, said in (
        ("[instructions]\nXDP = 5", "has no budget for counted (xdp)"),
        ("[ns]\nxdp = 5", "has no budgets in instructions"),
        ("[instruction]\nxdp = 5", "Did you mean 'instructions'?"),
        ("[instructions]\nxdp = -5", "bad instructions"),
        ("[instructions]", "has no budget"),
    ):
        (tool.folder / "policy.toml").write_text(text)
        flags = "--prices=prices.json", "--policy=policy.toml"
        assert said in tool.refusal("bpf", "check", name, *flags)


def test_nested_loops_that_would_run_for_hours_are_refused(tool):
    flags = "--prices=prices.json", f"--policy={ROOT / 'configs/policies/example.toml'}"
    (ruling,) = tool.json("bpf", "check", compiled(tool, LISTING_1), *flags, status=1)["rulings"]
    assert (ruling["verdict"], ruling["hook"]) == ("breach", "kprobe/*")
    assert ruling["worst"] == 2000 * 1000 * 1000 * 10


def test_a_file_that_is_no_whole_bpf_object_gets_one_clear_error(tool):
    whole = (tool.folder / compiled(tool, LISTING_1)).read_bytes()
    for data, said in (
        (whole[: len(whole) // 2], "is cut short"),
        (whole[:-9], "is cut short"),
        (whole[:20], "is no ELF file"),
        (b"", "is no ELF file"),
        (LISTING_1.encode(), "is no ELF file"),
        ((ROOT / "build/kerndrift-tether").read_bytes(), "is an ELF file, but no BPF object"),
        (
            (tool.folder / compiled(tool, "int x;", name="data")).read_bytes(),
            "holds no BPF program",
        ),
    ):
        (tool.folder / "bad.o").write_bytes(data)
        assert f"bad.o {said}" in tool.refusal("bpf", "estimate", "bad.o", "--kernel=debian:all")
    assert "cannot read none.o" in tool.refusal("bpf", "estimate", "none.o")
    assert "It has nested" in tool.refusal("bpf", "estimate", "p.o", "--program=nest")
    assert "bpf helpers" in tool.refusal("bpf", "estimate", "p.o", "--prices=p.c")
