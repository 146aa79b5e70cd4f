"""Real builds. These take many minutes, and share one repository and one cache, cold at first."""

import os
import random
import re
import subprocess
import sys

import pytest

from kerndrift.kernels import Options, sources, store
from kerndrift.kernels.build import compiler, kbuild, wrappers
from kerndrift.kernels.sources import debian, debian_source
from kerndrift_analysis.formats import runs
from support.git_history import History
from support.kernel_files import write
from support.tool import Tool, own_cache

COUNT = ("--target", "count")

pytestmark = pytest.mark.xdist_group("building")

GETPID = "SYSCALL_DEFINE0(getpid)\n{\n"
NOPS = '\tasm volatile("nop; nop; nop");\n'
# Options that add code which poll never runs.
BYSTANDERS = [
    *("RD_GZIP", "RD_BZIP2", "RD_LZMA", "RD_LZO", "RD_LZ4", "BINFMT_MISC", "UNIX_DIAG"),
    *("NETLINK_DIAG", "CONFIGFS_FS", "NLS", "NLS_ASCII", "NLS_UTF8", "NLS_ISO8859_1", "XZ_DEC"),
]


@pytest.fixture(scope="module")
def line():
    lines = debian.lines(Options())
    return "6.1" if "6.1" in lines else lines[0]


class Linux(History):
    """64 commits: a main line, and a branch that is merged into it."""

    def __init__(self, path, origin, seed):
        super().__init__(path, origin)
        self.root = self.git("rev-parse", "HEAD")
        # Commit 26, the first that a bisection tries, does not build, and 13, the next, does not
        # boot. The commit after each mends it, and cannot be the culprit.
        places = [n for n in range(3, 63) if n not in (13, 14, 26, 27)]
        self.guilty = random.Random(seed).choice(places)
        self.named = {}
        fork = self._grow(self.root, range(1, 11))
        main, branch = self._grow(fork, range(11, 41)), self._grow(fork, range(52, 63))
        self.tip = self._grow(self.merge(main, branch), range(41, 52))
        self.culprit = self.named[self.guilty]
        self.check_out(self.tip)

    def _grow(self, commit, numbers):
        for number in numbers:
            commit = self.named[number] = self.commit([commit], *self._edit(commit, number))
        return commit

    def _edit(self, parent, number):
        main = self.read(self.root, "init/main.c")
        if number == self.guilty:
            text = self.read(parent, "kernel/sys.c").replace(GETPID, GETPID + NOPS)
            return "getpid: take a breath", {"kernel/sys.c": text}
        if number == 26:
            return "init: break the build", {"init/main.c": main + "#error broken\n"}
        if number == 13:
            dying = re.sub(r"(\tkernel_init_freeable\(\);\n)", r'\1\tpanic("broken");\n', main)
            return "init: break the boot", {"init/main.c": dying}
        if number in (14, 27):
            return "init: mend it", {"init/main.c": main}
        # Code that moves what comes after it, and that getpid never runs.
        name = "kernel/range.c" if number < 52 else "kernel/notifier.c"
        code = f"int idle_{number}(void);\nint idle_{number}(void) {{ return {number}; }}\n"
        return f"Add idle function {number}", {name: self.read(parent, name) + code}

    def at(self, revision):
        return f"git:{self.path}@{revision}"


@pytest.fixture(scope="module")
def linux(tmp_path_factory, line):
    repo, _ = debian_source.repository(line, Options())
    seed = int(os.environ.get("KERNDRIFT_TEST_SEED", "0"))
    return Linux(tmp_path_factory.mktemp("repo") / "linux", repo.path, seed)


@pytest.fixture(scope="module")
def kerndrift(tmp_path_factory):
    with own_cache() as env:
        yield Tool(tmp_path_factory.mktemp("work"), env)


def test_the_commit_that_adds_three_instructions_is_found(kerndrift, linux):
    assert linux.git("rev-list", "--count", "HEAD") == "64"
    before = linux.state()
    ends = ("--good", linux.at(linux.root), "--bad", linux.at("HEAD"))
    found = kerndrift.json("bisect", "getpid", *ends, *COUNT, "--out", "commits")
    report = (kerndrift.folder / "commits/report.txt").read_text()
    print(report)
    (step,) = found["steps"]
    assert (found["outcome"], step["commit"], step["share"]) == ("found", linux.culprit, 1)
    assert step["figures"]["new_value"] - step["figures"]["base_value"] == 3
    assert found["explanation"]["functions"][0]["name"].endswith("sys_getpid")
    assert linux.culprit == linux.tip or found["revert"]["verdict"] == "faster"
    assert f'since commit {linux.culprit[:12]} ("getpid: take a breath")' in " ".join(
        report.split()
    )

    skipped = {point["name"]: point["skipped"] for point in found["tried"] if point["skipped"]}
    reason = skipped[linux.at(linux.named[26])]
    assert "#error broken" in (kerndrift.folder / reason.rpartition(" ")[2]).read_text()
    assert "Kernel panic" in skipped[linux.at(linux.named[13])]
    assert linux.state() == before

    again = kerndrift("bisect", "getpid", *ends, *COUNT, "--out", "commits")
    assert again.stdout == report
    assert "Building" not in again.stderr and not re.search(
        r"Bisecting: \d+ boots?\n", again.stderr
    )


def test_a_search_of_releases_goes_on_into_the_commits(kerndrift, linux, kernels):
    command = ("bisect", "getpid", "--good", kernels[0], "--bad", kernels[-1], *COUNT)
    source = ("--source", f"git:{linux.path}")
    releases = kerndrift.json(*command, *source)
    assert releases["searched"] == "releases" and "lacks the tag" in releases["notes"][-1]

    def tag(end, commit):
        version = releases[end].removeprefix("debian:").partition("-")[0]
        linux.git("tag", "--force", f"v{version}".removesuffix(".0"), commit)

    tag("last_good", linux.root)
    tag("first_bad", linux.tip)
    found = kerndrift.json(*command, *source)
    assert (found["outcome"], found["steps"][0]["commit"]) == ("found", linux.culprit)
    assert found["releases"]["first_bad"] == releases["first_bad"]

    # Where its own builds show no gap, it stays with the releases.
    tag("last_good", linux.culprit)
    found = kerndrift.json(*command, *source)
    assert found["first_bad"] == releases["first_bad"] and "do not differ" in found["notes"][-1]


def test_git_bisect_run_takes_its_exit_codes(kerndrift, linux):
    def judge(commit, status):
        linux.git("update-ref", "--no-deref", "BISECT_HEAD", commit)
        in_tree = Tool(linux.path, kerndrift.env)
        in_tree("bisect-step", "getpid", *COUNT, status=status)

    linux.git("bisect", "start", "--no-checkout", linux.tip, linux.root)
    try:
        judge(linux.named[13], 125)
        judge(linux.root, 0)
        judge(linux.culprit, 1)
        parent = linux.git("rev-parse", f"{linux.culprit}^")
        linux.git("bisect", "start", "--no-checkout", linux.culprit, f"{parent}^")
        command = ["git", "bisect", "run", sys.executable, "-m", "kerndrift", "bisect-step"]
        done = subprocess.run(
            [*command, "getpid", *COUNT],
            cwd=linux.path,
            env=kerndrift.env,
            capture_output=True,
            text=True,
        )
        assert f"{linux.culprit} is the first bad commit" in done.stdout, done.stderr
    finally:
        linux.git("bisect", "reset")


def test_a_work_tree_is_measured_against_its_head(kerndrift, linux):
    select = (linux.path / "fs/select.c").read_text()
    edited = select.replace("fdcount = do_poll(", "BREATHE; fdcount = do_poll(")
    files = {
        ".gitignore": "",  # Debian's ignores every new file.
        "fs/select.c": '#include "breathe.h"\n' + edited,
        "fs/breathe.h": '#define BREATHE asm volatile(".rept 100; nop; .endr")\n',
        "kernel/range.c": (linux.path / "kernel/range.c")
        .read_text()
        .replace("{ return 1; }", "{ return 0; }"),
    }
    write(linux.path, {name: text.encode() for name, text in files.items()})
    linux.git("add", "kernel/range.c")
    try:
        command = ("run", "--kernel", linux.at("worktree"), "--bench", "getpid,poll,small-read")
        found = kerndrift.json(*command, *COUNT, "--out", "patch")
    finally:
        linux.git("reset", "--hard", "--quiet")
        (linux.path / "fs/breathe.h").unlink()
    cells = {cell["benchmark"]: cell for cell in found["comparisons"]}
    assert cells["poll"]["new_value"] - cells["poll"]["base_value"] == pytest.approx(100, abs=10)
    assert (cells["poll"]["verdict"], cells["poll"]["exercised"]) == ("slower", ["do_sys_poll"])
    for name in ("getpid", "small-read"):
        assert (cells[name]["verdict"], cells[name]["exercised"]) == ("unchanged", [])
    assert any(note.endswith("differs in do_sys_poll, idle_1") for note in found["notes"])
    assert "not exercised" in kerndrift("compare", "patch").stdout
    assert len(list((kerndrift.folder / "patch/kconfigs").iterdir())) == 1


def test_an_irrelevant_commit_earns_no_verdict_and_every_set_runs(kerndrift, linux):
    idle = next(n for n in (51, 50) if n != linux.guilty)
    commits = [linux.at(linux.named[n]) for n in (idle - 1, idle)]
    kernels = [word for commit in commits for word in ("--kernel", commit)]
    cells = kerndrift.json("run", *kernels, "--bench", "all", "--boots", 2, *COUNT)["comparisons"]
    assert not [cell for cell in cells if cell["verdict"] in ("slower", "faster")]
    times = {cell["benchmark"]: cell["modelled"] for cell in cells if cell["modelled"]}
    print({name: (found["verdict"], round(found["change"], 3)) for name, found in times.items()})
    assert times and not [
        n for n, found in times.items() if found["verdict"] in ("slower", "faster")
    ]
    missing = {cell["benchmark"] for cell in cells if cell["verdict"] == "missing"}
    probes = {name for name in missing if name.startswith("probe-")}
    assert len(probes) == 20 and "probe-control" not in probes
    assert missing == probes


def test_a_lost_option_or_a_bad_patch_stops_the_build_by_name(kerndrift, linux):
    def refusal(config):
        return kerndrift.refusal("run", "--variant", f"{linux.at('HEAD')},{config}", *COUNT)

    assert re.search(r"CONFIG_PACKET_DIAG=y.*depends on PACKET", refusal("CONFIG_PACKET_DIAG=y"))
    assert "'CONFIG_HARDENED_USERCOPY'?" in refusal("CONFIG_HARDENED_USERCOPI=n")
    (kerndrift.folder / "old.patch").write_text("--- a/README\n+++ b/README\n@@ -1 +1 @@\n-a\n+b\n")
    assert "old.patch does not apply" in refusal("old.patch")


@pytest.mark.parametrize("source", ["piggy.S", "configs.c"])
def test_what_incbin_pulls_in_never_comes_from_the_compilers_cache(tmp_path, source):
    text = '.incbin "payload"\n' if source.endswith(".S") else 'asm(".incbin \\"payload\\"");\n'
    write(tmp_path, {source: text.encode()})
    cc = wrappers.write(tmp_path, compiler.named(""), None).variables[0].removeprefix("CC=")
    env = os.environ | {"CCACHE_DIR": str(tmp_path / "ccache"), "CCACHE_DEPEND": "1"}
    env["CCACHE_SLOPPINESS"] = "include_file_mtime,include_file_ctime"
    for payload in (b"first kernel", b"other kernel"):
        write(tmp_path, {"payload": payload})
        command = [cc, "-Wp,-MMD,deps", "-c", "-o", "out.o", source]
        subprocess.run(command, cwd=tmp_path, env=env, check=True)
        assert payload in (tmp_path / "out.o").read_bytes()


def test_the_bpf_fragment_survives_configuring(line, monkeypatch):
    class Configured(Exception):
        pass

    def stop(folder, resolved):
        raise Configured(resolved)

    monkeypatch.setattr(kbuild._BuildFolder, "compile", stop)
    with pytest.raises(Configured, match="CONFIG_BPF_EVENTS=y"):
        sources.resolve(f"debian-source:{line}", Options(fragments=("bpf",)))


def test_the_option_that_slows_poll_is_found(tmp_path, line):
    # With the user's own ccache: this compiles most of the kernel several times.
    kerndrift = Tool(tmp_path)
    options = "".join(f'CONFIG_{name} = "y"\n' for name in BYSTANDERS)
    (tmp_path / "more.toml").write_text(f"[kconfig]\n{options}")
    source = f"debian-source:{line}"
    ends = ("--good", f"{source},CONFIG_HARDENED_USERCOPY=n", "--bad", f"{source},more.toml")
    found = kerndrift.json("bisect", "poll", *ends, *COUNT, "--out", "out")
    print((tmp_path / "out/report.txt").read_text())
    assert found["outcome"] == "found"
    assert found["steps"][0]["settings"] == ["CONFIG_HARDENED_USERCOPY=y"]
    stored = (f"out:{found[end]}" for end in ("good", "bad"))
    assert len(kerndrift.json("explain", "poll", *stored)["kconfig"]) >= 16

    # The same two, named as images.
    built = {variant.name: variant.kernel for variant in runs.load(tmp_path / "out").lock.variants}
    ends = [
        word for end in ("good", "bad") for word in (f"--{end}", store.image(built[found[end]]))
    ]
    again = kerndrift.json("bisect", "poll", *ends, "--source", source, *COUNT)
    assert again["steps"][0]["settings"] == ["CONFIG_HARDENED_USERCOPY=y"]

    # A config that needs a build has its baseline built the same way. Both are cached by now.
    flags = ("--config", "CONFIG_HARDENED_USERCOPY=n", "--config", "CONFIG_RETPOLINE=y")
    run = kerndrift.json("run", "--kernel", f"debian:{line}", *flags, "--bench", "poll", *COUNT)
    assert [cell["verdict"] for cell in run["comparisons"]] == ["faster", "missing"]
    assert "very same image" in run["comparisons"][1]["reason"]
