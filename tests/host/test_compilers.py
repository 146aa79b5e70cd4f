"""Which compiler builds a kernel, and with what flags.

The trees are a few lines long, with the faults that real ones had. Real make and gcc build them.
"""

import json
import os
import shutil
import subprocess

import pytest

from kerndrift.kernels import Options, sources
from kerndrift.kernels.build import compatibility, compiler, wrappers
from kerndrift.run import reproducing, variants
from kerndrift.search import session
from kerndrift.search.points import Resolver
from kerndrift.spec.plan import Plan
from kerndrift_analysis.base.errors import HostFault, InputError
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.formats.records import Build, Kernel, Lock, Variant
from kerndrift_analysis.formats.runs import Run
from support.git_history import History
from support.tool import ROOT

GCC = shutil.which("gcc")
MAKEFILE = """\
VERSION = {}
PATCHLEVEL = {}
allnoconfig:
\ttouch $(O)/.config
bzImage:
\t$(CC) -c -o $(O)/main.o main.c
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make these the only gccs on PATH. Each is the real one, which claims another version."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for tool in ["git", "make", "flex", "bison", "bc", "as", "ld", "sh", "grep", "touch"]:
        (folder / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def install(**versions):
        compiler.named.cache_clear()
        for name, major in versions.items():
            script = folder / name.replace("_", "-")
            script.write_text(
                f'#!/bin/sh\n[ "$1" = --version ] && echo "gcc {major}.1" && exit\n'
                f'exec {GCC} -U__GNUC__ -D__GNUC__={major} "$@"\n'
            )
            script.chmod(0o755)

    yield install
    compiler.named.cache_clear()


@pytest.fixture
def linux(tmp_path):
    """Return the name of a commit of that version. Its build fails, and says by which gcc."""
    history = History(tmp_path / "linux")

    def commit(*line):
        source = '#define S(x) #x\n#define T(x) S(x)\n_Static_assert(0, "by " T(__GNUC__));\n'
        files = {"Makefile": MAKEFILE.format(*line), "arch/x86/Kconfig": "", "main.c": source}
        return f"git:{history.path}@{history.commit([], 'Linux', files)}"

    return commit


@pytest.mark.parametrize(
    ("have", "lines", "wanted"),
    [
        ({"gcc": 15, "gcc_12": 12, "gcc_9": 9}, [(5, 10), (7, 0)], "gcc"),
        ({"gcc": 15, "gcc_12": 12, "gcc_9": 9, "gcc_8": 8}, [(5, 4), (7, 0)], "gcc-9"),
        ({"gcc": 15, "gcc_9": 9, "gcc_8": 8}, [(4, 19)], "gcc-8"),
        ({"gcc": 15, "gcc_9": 9, "gcc_6": 6}, [(4, 9), (5, 4)], "gcc-6"),
        ({"gcc": 15, "gcc_9": 9, "gcc_6": 6}, [(4, 9), (6, 16)], "gcc-9"),
        ({"gcc": 15, "gcc_12": 12}, [(4, 19)], "gcc"),
        ({"gcc": 7, "gcc_13": 13}, [(6, 16)], "gcc-13"),
    ],
)
def test_one_compiler_is_chosen_to_suit_all_trees(install, linux, have, lines, wanted):
    install(**have)
    said = []
    names = [linux(*line) for line in lines]
    assert variants.with_compiler(Options(say=said.append), names).cc == wanted
    assert [wanted in line for line in said] == [True] * (wanted != "gcc")


def test_a_failed_build_says_which_compiler_it_needs(install, linux):
    def failure(line, cc=""):
        return sources.resolve(linux(*line), Options(cc=cc))[0].failure

    install(gcc=13, gcc_9=9)
    assert "needs the gcc 8 of its day: install gcc-8, or unpack it from" in failure((4, 19))
    assert "Linux 5.4 needs the gcc 9 of its day: use --cc gcc-9." in failure((5, 4))
    # No compiler is blamed for what a tree does wrong with its own.
    assert '"by 9". The log is ' in failure((5, 4), "gcc-9")
    assert '"by 13". The log is ' in failure((6, 6))


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (
            "***   Minimum GCC version: 8.1.0\n",
            "needs gcc 8.1.0 or newer, not gcc 7: use --cc gcc-9",
        ),
        ("Unsupported relocation type: R_X86_64_PLT32 (4)\n", "needs binutils 2.30 or older"),
    ],
)
def test_known_errors_name_the_tool(install, output, words):
    install(gcc=7, gcc_9=9)
    assert words in compatibility.advice(output, compiler.named(""), (4, 14))


@pytest.mark.parametrize("victim", ["$$", "$PPID"], ids=["gcc", "make"])
def test_a_build_that_is_killed_is_not_the_trees_fault(tmp_path, install, linux, victim):
    install(gcc=13)
    doomed = tmp_path / "doomed"
    doomed.write_text(
        f'#!/bin/sh\ncase "$*" in *main.c*) kill -9 {victim} ;; esac\nexec gcc "$@"\n'
    )
    doomed.chmod(0o755)
    with pytest.raises((InputError, HostFault), match="was killed"):
        sources.resolve(linux(6, 6), Options(cc=str(doomed)))


def test_a_run_builds_every_kernel_with_the_one_compiler(kerndrift, install, linux):
    install(gcc=13, gcc_9=9, gcc_11=11)
    kerndrift.env["PATH"] = os.environ["PATH"]
    command = ("run", "--target=count", "--kernel", linux(6, 6), "--kernel", linux(5, 4))
    assert '"by 9"' in kerndrift(*command, status=3).stderr
    assert '"by 11"' in kerndrift(*command, "--cc=gcc-11", status=3).stderr


def test_a_bisection_chooses_by_both_ends_and_keeps_its_choice(
    tmp_path, install, linux, monkeypatch
):
    plan = Plan(variants=(linux(6, 6), linux(5, 2)), benchmarks=("getpid",), target="count")
    image = Variant(name="good", target="count", kernel=Kernel(name="good", sha256="0"))
    monkeypatch.setattr(Resolver, "end", lambda *_: image)

    def reopened():
        with session.opened(plan, tmp_path / "out", Options(), None) as (prober, good, bad):
            (tmp_path / "out/boots").mkdir(exist_ok=True)
            assert prober.points.variant(good) is None
            return prober.points.skipped[good], prober.explaining(good, bad)

    install(gcc=13, gcc_8=8)
    failure, command = reopened()
    assert '"by 8"' in failure and command.endswith("--cc=gcc-8")
    install(gcc_9=9)
    assert reopened() == (failure, command)
    assert json.loads((tmp_path / "out/search.json").read_text())["cc"] == "gcc-8"


def built_by(cc, banner, commit="1"):
    build = Build(repository="", commit="", tree="", compiler=banner, kconfig_sha256="", cc=cc)
    return Kernel(name=commit, sha256=commit, pinned=f"git:linux@{commit}", build=build)


def test_a_lost_kernel_is_built_again_only_by_its_own_compiler(install):
    install(gcc=13, gcc_9=9)
    assert variants.as_built(Options(), built_by("gcc-9", "gcc 9.1")).cc == "gcc-9"
    with pytest.raises(InputError, match=r"built by gcc 12\.1, and gcc is now gcc 13\.1"):
        variants.as_built(Options(), built_by("", "gcc 12.1"))


def test_printed_commands_name_a_compiler_that_was_chosen():
    both = [Variant(name=n, target="count", kernel=built_by("/my gcc", "", n)) for n in "12"]
    run = Run(Lock(variants=tuple(both), benchmarks=()), ())
    commands = reproducing.commands(*(Side.of(run, variant) for variant in both))
    assert ["'--cc=/my gcc'" in repr(command) for command in commands] == [True, True]


@pytest.mark.parametrize(
    ("cc", "words"),
    [
        ("gcc-99", "cannot find the compiler 'gcc-99'"),
        ("ccache gcc", "without arguments"),
        ("true", "no gcc or clang for x86-64"),
        ("false", "does not run"),
        (str(ROOT), "cannot find the compiler"),
    ],
)
def test_a_bad_compiler_is_refused(kerndrift, linux, cc, words):
    assert words in kerndrift.refusal("run", "--target=count", "--kernel", linux(6, 6), "--cc", cc)


def compiled(folder, line, name, source, *flags, host=False):
    """Return the object file that the wrapper makes of this source, or None."""
    scripts = wrappers.write(folder, compiler.named(""), line)
    cc = "gcc" if host else scripts.variables[0].removeprefix("CC=")
    (folder / name).write_text(source)
    env = os.environ | {"PATH": scripts.path, "CCACHE_DIR": str(folder / "ccache")}
    done = subprocess.run([cc, *flags, "-c", "-o", "out.o", folder / name], cwd=folder, env=env)
    return None if done.returncode else (folder / "out.o").read_bytes()


@pytest.mark.parametrize("host", [False, True])
def test_what_old_trees_did_still_compiles(tmp_path, host):
    freed = "#include <stdlib.h>\nint f(int *p) { free(p); return *p; }\n"
    assert compiled(tmp_path, (5, 10), "a.c", freed, "-O2", "-Wall", "-Werror", host=host)
    older_c = "typedef _Bool bool;\nenum { false, true };\nint *pointer = 1;\n"
    assert compiled(tmp_path, (5, 10), "a.c", older_c, host=host)
    compiled(tmp_path, (5, 4), "a.c", "int twice;\n", host=host)
    assert " C twice" in subprocess.check_output(["nm", tmp_path / "out.o"], text=True)


def test_an_empty_thunk_has_a_symbol_table(tmp_path):
    assert b".symtab" in compiled(tmp_path, (5, 10), "thunk_64.S", "")


def test_the_makefiles_own_flags_and_probes_decide(tmp_path):
    own = ("-O2", "-std=gnu89", "-fno-common", "-fno-PIE", "-fcf-protection=none")
    source = "int shared;\nint call(int (*f)(void)) { return f() + shared; }\n"
    old = compiled(tmp_path, (4, 4), "a.c", source, *own)
    subprocess.run([GCC, *own, "-c", "-o", "plain.o", tmp_path / "a.c"], cwd=tmp_path, check=True)
    assert old == (tmp_path / "plain.o").read_bytes()
    strict = "-Werror=implicit-function-declaration"
    assert not compiled(tmp_path, (4, 4), "a.c", "int f(void) { return g(); }\n", strict)
    # As cc-option asks whether a flag is known.
    assert not compiled(tmp_path, (4, 4), "probe", "", "-Werror", "-fno-rtti", "-xc")
