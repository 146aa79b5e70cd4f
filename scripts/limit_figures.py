"""Time and memory of the largest inputs, just past and just under each limit, in 512 MB.

Usage: limit_figures.py [WORD]    only the cases whose name has WORD
"""

import bz2
import gzip
import json
import lzma
import os
import re
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import zstandard

from kerndrift.spec import limits
from kerndrift_analysis.base.inputs import MIB
from kerndrift_analysis.formats import kconfig, stored
from kerndrift_analysis.suggest import summaries
from measuring import Done, kerndrift

CAP = 512_000_000
SECONDS = 2
_TABLE = b"calls syscall\n----- -------\n"
_BOOT = (
    b'{"format":1,"benchmarks":[{"name":"a","status":"ok","primary":"t","metrics":{"t":'
    b'{"unit":"ns","better":"lower","value":1,"converged":true,"raw":['
)
_LOCK = b'{"format":1,"benchmarks":[],"variants":[{"name":"a","target":"local"'

Content = Callable[[], bytes] | int
"""A number is the size of a sparse file."""


@dataclass(frozen=True)
class Case:
    name: str
    command: str
    """Its word that starts with @ names the file."""
    content: Content = 0


def bomb(pack: Callable[[bytes], bytes]) -> Content:
    return lambda: pack(bytes(16 * MIB)) * 320


def repeated(start: bytes, part: bytes, times: int, end: bytes = b"") -> Content:
    """A %d in `part` stands for its number."""
    if b"%d" in part:
        return lambda: start + b"".join(part % n for n in range(times)) + end
    return lambda: start + part * times + end


def plan(**keys: object) -> Content:
    return lambda: "".join(f"{key} = {json.dumps(keys[key])}\n" for key in keys).encode()


def appends(count: int) -> list[str]:
    return [f"a={n}" for n in range(count)]


_DRY = "run @p.toml --dry-run --target count --kernel debian:6.1"
_PACKERS: dict[str, Callable[[bytes], bytes]] = {
    "gz": gzip.compress,
    "xz": lzma.compress,
    "bz2": bz2.compress,
    "zst": zstandard.compress,
}
PAST = [
    Case("JSON, 180 MB of [],", "compare @b.json", repeated(b"[", b"[],", 60_000_000, b"[]]")),
    Case("JSON, 120 MB of [],", "compare @run.json", repeated(b'{"plan":[', b"[],", 40_000_000)),
    Case("JSON, nested", "compare @b.json", repeated(b'{"a":', b"[", 3_000_000)),
    *(Case(f"JSON, {s} bomb", f"compare @b.json.{s}", bomb(p)) for s, p in _PACKERS.items()),
    Case("night", "history @./nights/n/night.json", stored.LARGEST + 1),
    Case("prices", "bpf estimate x.o --prices @p.json", stored.LARGEST + 1),
    Case("import, JSON", "import @h.json", repeated(b'{"results":[', b"[],", 40_000_000)),
    Case(
        "import, commands",
        "import @h.json",
        repeated(b'{"results":[', b'{"command":""},', 1_000_000, b'{"command":""}]}'),
    ),
    Case("import, CSV", "import @l.csv", repeated(b"Test Name:", b",a", 60_000_000)),
    Case("Kconfig", "audit @config", kconfig.LARGEST + 1),
    *(Case(f"Kconfig, {s} bomb", f"audit @config.{s}", bomb(p)) for s, p in _PACKERS.items()),
    Case("summary", "suggest @s", summaries.LARGEST + 1),
    Case("summary, rows", "suggest @s", repeated(_TABLE, b"1 read\n", 4_000_000)),
    Case("summary, tables", "suggest @s", repeated(b"", _TABLE, 1_000_000)),
    Case("plan", _DRY, MIB + 1),
    Case("plan, dotted key", _DRY, repeated(b"", b"a.", 500_000, b"a=1")),
    Case("plan, nested", _DRY, repeated(b"a=", b"[", 1_000_000)),
    Case("plan, 4,000 appends", _DRY, plan(append=appends(4000))),
    Case("plan, boots", _DRY, plan(append=appends(500), boots=1000)),
    Case("plan, benchmarks", _DRY, plan(benchmarks=["*," * 500_000])),
    Case("plan, raw samples", _DRY, plan(raw=True, samples=10_000_000)),
    Case("options", "run --dry-run" + " --append=a" * 50_000),
    Case("config", "run --dry-run --config @c.toml", MIB + 1),
    Case(
        "config, checks",
        "run --dry-run --config @c.toml",
        repeated(b"", b'[[checks]]\nfact="cpu"\nlacks="%d"\n', 25_000),
    ),
    Case("model", "run --target local --model @m.toml", MIB + 1),
    Case("policy", "bpf check x.o --policy @p.toml", MIB + 1),
    Case("patch", "run --dry-run --config @x.patch", limits.PATCH_MIB * MIB + 1),
    Case("BPF object, attached", "run --dry-run --config bpf=@x.o", 5 << 30),
    Case("BPF object, estimated", "bpf estimate @x.o", 5 << 30),
    Case("trace", "trace @t.kdt", 65 << 30),
    Case("kernel", "run --dry-run --kernel @./vmlinux", 5 << 30),
    Case("kernel, package", "run --dry-run --kernel @./x.deb", 5 << 30),
    Case("kernel, gz bomb", "run --dry-run --kernel @./vmlinux.gz", bomb(gzip.compress)),
]
_RUN = json.dumps(
    {name: {"value": 0.0123456789, "unit": "second"} for name in ("time_wall_clock", *"abcd")},
    indent=6,
).encode()
UNDER = [
    Case(
        "import, hyperfine 2",
        "import @h.json",
        repeated(
            b'{"results":[{"command":"a","measurements":[', _RUN + b",", 100_000, _RUN + b"]}]}"
        ),
    ),
    Case("JSON, samples", "compare @b.json", repeated(_BOOT, b"123.25,", 7_700_000, b"1]}}}]}")),
    Case(
        "JSON, text",
        "compare @run.json",
        repeated(_LOCK + b'}],"created":"', b"a", 127 * MIB, b'"}'),
    ),
    Case(
        "JSON, arrays",
        "compare @run.json",
        repeated(_LOCK + b'}],"plan":{"a":[', b"[],", 2_800_000, b"1]}}"),
    ),
    Case(
        "JSON, keys",
        "compare @run.json",
        repeated(_LOCK + b'}],"plan":{', b'"%d":0,', 2_700_000, b'"":1}}'),
    ),
    Case(
        "JSON, configs",
        "compare @run.json",
        repeated(_LOCK + b',"configs":[', b"{},", 580_000, b"{}]}]}"),
    ),
    Case(
        "JSON, nested",
        "report @run.json",
        repeated(_LOCK + b'}],"plan":{"a":' + b"[" * 960, b"]", 960, b"}}"),
    ),
    Case(
        "import, runs",
        "import @h.json",
        repeated(b'{"results":[{"command":"a","times":[', b"0.%d,", 999_999, b"1]}]}"),
    ),
    Case(
        "import, CSV",
        "import @l.csv",
        repeated(b"Test Name:" + b",a" * 256 + b"\n", b"t%d kbest:" + b",1" * 256 + b"\n", 1000),
    ),
    Case("Kconfig, options", "audit @config", repeated(b"", b"CONFIG_HAVE_%d=y\n", 200_000)),
    Case("Kconfig, comments", "audit @config", repeated(b"CONFIG_HAVE_A=y\n", b"#\n", 2_000_000)),
    Case("summary, rows", "suggest @s", repeated(_TABLE, b"1 c%d\n", summaries.MOST_LINES - 9)),
    Case("summary, lines", "suggest @s", repeated(b"", b"a\n", 16_000_000, _TABLE + b"1 read")),
    Case("summary, one line", "suggest @s", repeated(b"", b"syscall ", 4_000_000)),
    Case("plan, dotted keys", _DRY, repeated(b"", b"%d." + b"a." * 78 + b"a=1\n", 6300)),
    Case("plan, appends", _DRY, plan(append=appends(limits.VARIANTS - 1))),
    Case("plan, boots", f"{_DRY} --json", plan(append=appends(limits.VARIANTS - 1), boots=20)),
    Case("plan, benchmarks", _DRY, plan(benchmarks=["*pid"] * limits.ENTRIES)),
    Case("plan, configs", _DRY, plan(configs=[f"no-causes,append=a={n}" for n in range(999)])),
    Case(
        "options",
        "run --dry-run --target local" + " --bench=getpid" * limits.ENTRIES + " --k=5" * 1400,
    ),
]


def _write(case: Case, folder: Path) -> list[str]:
    """Write the case's file, and return its arguments."""
    words = case.command.split()
    for name in (word.partition("@")[2] for word in words if "@" in word):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(case.content, int):
            path.write_bytes(b"!<arch>\ndebian-binary" * name.endswith(".deb"))
            os.truncate(path, case.content)
        else:
            path.write_bytes(case.content())
    return [re.sub("/nights/.*|@", "", word) for word in words]


def _measure(case: Case) -> tuple[Done, str]:
    """Return how the command ended, and its last line of errors."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        # Written by another process, whose memory the command then does not inherit.
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            arguments = pool.submit(_write_nth, (PAST + UNDER).index(case), Path(folder)).result()
        capped = partial(resource.setrlimit, resource.RLIMIT_AS, (CAP, CAP))
        done = kerndrift(*arguments, check=False, cwd=folder, stderr=errors, preexec_fn=capped)
        errors.seek(0)
        last = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    return done, last


def _write_nth(index: int, folder: Path) -> list[str]:
    return _write((PAST + UNDER)[index], folder)


def main() -> int:
    word, missed = "".join(sys.argv[1:]), 0
    kerndrift("audit", "debian:6.1")  # A download is no part of any figure.
    for side, cases in (("past", PAST), ("under", UNDER)):
        for case in (case for case in cases if word in f"{side} {case.name}"):
            done, last = _measure(case)
            refused = done.status == 2 and done.seconds <= SECONDS
            met = refused if side == "past" else done.status in (0, 2)
            missed += not met
            said = f"{'' if met else 'MISSED '}{last.removeprefix('kerndrift: ')[:110]}"
            print(f"{side:5} {case.name:24} {done.cost:30} exit {done.status} {said}", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
