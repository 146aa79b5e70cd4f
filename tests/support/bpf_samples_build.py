"""Compiling the programs of Linux's samples/bpf, from the source of a Debian kernel."""

import re
import subprocess
import tempfile
from pathlib import Path

from kerndrift.kernels import Options, archives, sources
from kerndrift.kernels.build import tarball
from kerndrift.kernels.sources import debian, debian_source
from kerndrift_analysis.formats.records import Kernel
from support.tool import ROOT

FOLDER = ROOT / "build/samples"
SAMPLES = (
    *("tracex1", "tracex2", "tracex3", "tracex4", "tracex5", "sockex1", "sockex2", "sockex3"),
    *("test_current_task_under_cgroup", "test_probe_write_user", "trace_event"),
    *("tcp_basertt", "tcp_dumpstats"),
)
# Only these call the hooks of tracex3 and tcp_basertt in a guest without devices.
MODULES = ("loop", "tcp_nv")
FIRST_WITH_BPF_LOOP = (5, 17)
SELFTESTS = "tools/testing/selftests/bpf"

# What the kernel's own build generates for tracex5.
SYSCALL_NUMBERS = "".join(f"#define SYS__NR_{n} __NR_{n}\n" for n in ("write", "read", "mmap"))
# Stable kernels took a later tracex3 without the vmlinux.h that declares its argument.
BLOCK_RECORD = """
struct trace_event_raw_block_rq {
    unsigned long long common;
    unsigned int dev;
    unsigned long long sector;
};
"""
# Clang 14 leaves the builtin as a call of memcmp, which a BPF program cannot make.
MEMCMP = """
#include <linux/string.h>
static inline __attribute__((always_inline)) int compare(const char *a, const char *b, int size)
{
    for (int i = 0; i < size; i++)
        if (a[i] != b[i])
            return a[i] - b[i];
    return 0;
}
#define __builtin_memcmp compare
"""
PRELUDES = {"tracex3": BLOCK_RECORD, "tcp_basertt": MEMCMP}
DUMPSTATS_MAP = """struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, __u64);
} bpf_next_dump SEC(".maps");"""


def output(*command, data=b"", cwd=None):
    done = subprocess.run(command, input=data, cwd=cwd, capture_output=True, timeout=900)
    assert not done.returncode, f"{command[0]} failed: {done.stderr.decode()}"
    return done.stdout


def chosen_kernel() -> Kernel:
    """Return the oldest kernel with bpf_loop, since later ones drop and rewrite samples."""
    options = Options()
    lines = debian.lines(options)
    line = next(n for n in lines if tuple(map(int, n.split("."))) >= FIRST_WITH_BPF_LOOP)
    return sources.resolve(f"debian:{line}", options)[0]


def _unpack(kernel: Kernel, work: Path) -> Path:
    """Put the source and the modules in `work`. Return the folder of the generated headers."""
    options = Options()
    version, image = kernel.pinned.removeprefix("debian:"), f"linux-image-{kernel.release}"
    repo, _ = debian_source.repository(version, options)
    parts = ("samples/bpf", "include", "arch/x86/include", f"{SELFTESTS}/bpf_legacy.h")
    output("tar", "-x", data=repo.run("archive", tarball.BRANCH, *parts), cwd=work)
    lost = [name for name in SAMPLES if not (work / f"samples/bpf/{name}_kern.c").exists()]
    assert not lost, f"Linux {version} has no {lost[0]}_kern.c. Port this check to its samples."

    package = debian.fetch_package(image, options, version)
    found = archives.extract(package, image, rf".*/({'|'.join(MODULES)})\.ko", work)
    for name, copy in found.items():
        copy.rename(work / Path(name).name)
    headers = image.replace("image", "headers")
    output("dpkg-deb", "-x", debian.fetch_package(headers, options, version), work / "generated")
    return work / "generated/usr/src" / headers


def _compile(name: str, work: Path, generated: Path) -> bytes:
    """Compile as samples/bpf/Makefile does: the kernel's headers only parse as x86 code."""
    folders = [
        f"{tree}/{part}{uapi}"
        for uapi in ("", "/uapi")
        for part in ("arch/x86/include", "include")
        for tree in (".", generated)
    ]
    folders += [generated / f"arch/x86/include/generated{uapi}" for uapi in ("", "/uapi")]
    folders += [generated / "include/generated/uapi", "samples/bpf", SELFTESTS]
    first = ["linux/compiler-version.h", "linux/kconfig.h", "asm_goto_workaround.h", "prelude.h"]
    (work / "samples/bpf/prelude.h").write_text(PRELUDES.get(name, ""))
    code = output(
        *("clang", "-w", "-g", "-O2", "-fdebug-compilation-dir=.", "-fno-stack-protector"),
        *("-D__KERNEL__", "-D__BPF_TRACING__", "-D__TARGET_ARCH_x86"),
        *(f"-I{folder}" for folder in folders),
        *(f"-include{header}" for header in first),
        *("-fno-asynchronous-unwind-tables", "-emit-llvm", "-Xclang", "-disable-llvm-passes"),
        *("-c", f"samples/bpf/{name}_kern.c", "-o", "-"),
        cwd=work,
    )
    code = output("opt", "-O2", "-mtriple=bpf-pc-linux", data=code)
    return output("llc", "-march=bpf", "-filetype=obj", data=code, cwd=work)


def _with_loadable_map(unchanged: bytes, work: Path, generated: Path) -> bytes:
    """Declare tcp_dumpstats's map in a form that libbpf reads. No instruction may change."""
    source = work / "samples/bpf/tcp_dumpstats_kern.c"
    old_form = r'(?s)struct \{[^}]*\} bpf_next_dump SEC\("\.maps"\) = \{.*?\};'
    source.write_text(re.sub(old_form, DUMPSTATS_MAP, source.read_text()))
    mended = _compile("tcp_dumpstats", work, generated)
    before, after = (output("llvm-objdump", "-d", "-", data=elf) for elf in (unchanged, mended))
    assert b"call" in before and before == after
    return mended


def build(kernel: Kernel) -> None:
    """Fill FOLDER with NAME.o for each sample, the modules, and a harness that holds them."""
    stamp, wanted = FOLDER / "built-from", kernel.pinned + "\n" + Path(__file__).read_text()
    if not stamp.exists() or stamp.read_text() != wanted:
        FOLDER.mkdir(parents=True, exist_ok=True)
        stamp.unlink(missing_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            work = Path(scratch)
            generated = _unpack(kernel, work)
            (work / "samples/bpf/syscall_nrs.h").write_text(SYSCALL_NUMBERS)
            for name in SAMPLES:
                elf = _compile(name, work, generated)
                if name == "tcp_dumpstats":
                    elf = _with_loadable_map(elf, work, generated)
                (FOLDER / f"{name}.o").write_bytes(elf)
            for name in MODULES:
                (work / f"{name}.ko").rename(FOLDER / f"{name}.ko")
        stamp.write_text(wanted)
    harness = "build/samples/kerndrift-bench"
    output("make", "-s", harness, f"{harness}.map", cwd=ROOT)
