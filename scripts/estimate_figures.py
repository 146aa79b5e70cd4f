"""Measure the estimator's speed, for docs/bpf/estimate.md. Run it on an idle machine.

.venv/bin/python scripts/estimate_figures.py PRICES

PRICES is the output of kerndrift bpf helpers --json, for a kernel that has bpf_loop.
"""

import statistics
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from kerndrift.host.paths import data_dir
from measuring import kerndrift

HEAD = "#include <linux/bpf.h>\n#include <bpf/bpf_helpers.h>\n"
# 25,000 branches in a row, and so 2 ** 25,000 paths.
LARGE = r"""SEC("xdp") int large(void *c) {
    asm volatile(".rept 25000\n call 7\n if r0 > 5 goto +2\n r6 += r0\n call 5\n .endr" ::: "r6");
    return 0;
}"""
NESTED = """static long simple(__u32 i, void *c) { bpf_printk("foo"); return 0; }
static long inner(__u32 i, void *c) { bpf_loop(1000, simple, 0, 0); return 0; }
static long outer(__u32 i, void *c) { bpf_loop(1000, inner, 0, 0); return 0; }
SEC("kprobe/vfs_read") int nested(void *c) { bpf_loop(2000, outer, 0, 0); return 0; }"""


def seconds(source: str, arguments: list[str], status: int) -> float:
    headers = f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}"
    with tempfile.TemporaryDirectory() as work:
        path = Path(work, "program.o")
        compile_ = ["clang", "-O2", "-g", "-target", "bpf", "-idirafter", headers, "-xc", "-c", "-"]
        subprocess.run([*compile_, "-o", path], input=HEAD + source, text=True, check=True)
        command = "bpf", *arguments, path, f"--prices={sys.argv[1]}"
        runs = [kerndrift(*command, check=False) for _ in range(5)]
    assert all(done.status == status for done in runs)
    return statistics.median(done.seconds for done in runs)


def main() -> int:
    policy = f"--policy={data_dir('configs') / 'policies/example.toml'}"
    found = {
        "100,000 instructions, estimated": seconds(LARGE, ["estimate"], 0),
        "three nested loops, refused": seconds(NESTED, ["check", policy], 1),
    }
    for what, taken in found.items():
        print(f"{what}: {taken:.2f} s (1): {'met' if taken < 1 else 'MISSED'}")
    return max(found.values()) >= 1


if __name__ == "__main__":
    sys.exit(main())
