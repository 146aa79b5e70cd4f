"""Nights. The quick tests have real git, files and channels, and simulate builds and boots."""

import contextlib
import errno
import gzip
import hashlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from conftest import PYTHONPATH, ROOT, Tool
from git_history import History
from kerndrift import cli, sources, store
from kerndrift.building import kbuild
from kerndrift.lab import following
from kerndrift.paths import cache_dir
from kerndrift.plan import Plan
from kerndrift.sources import debian, debian_source, git
from kerndrift.targets import Outcome, count, kvm
from kerndrift_analysis import history
from kerndrift_analysis.nights import Measured, Night, Series
from kerndrift_analysis.records import Boot, Clock, Environment, Kernel, Metric, Result
from kernel_files import deb, publish_suite, signer

# Keeps what it is given, and fails while a file named `down` exists.
LISTENER = """\
import json, os, pathlib, sys
if pathlib.Path("down").exists():
    sys.exit(7)
told = json.loads(pathlib.Path(os.environ["KERNDRIFT_ANNOUNCEMENT"]).read_text())
assert (told["text"], told["subject"]) == (sys.stdin.read(), os.environ["KERNDRIFT_SUBJECT"])
print(json.dumps(told), file=open("heard", "a"))
"""


def write_plan(folder, nightly=None, **keys):
    (folder / "listener.py").write_text(LISTENER)
    tables = (
        {"target": "count"} | keys,
        {"command": [sys.executable, "listener.py"]} | (nightly or {}),
    )
    top, own = ("".join(f"{k} = {json.dumps(v)}\n" for k, v in t.items()) for t in tables)
    (folder / "plan.toml").write_text(f"{top}[nightly]\n{own}")


def heard(folder):
    """Return what the command was told since this was last asked."""
    path = folder / "heard"
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return [json.loads(line) for line in lines]


def slowed(announcement):
    return sorted(effect["benchmark"] for effect in announcement["regression"]["effects"])


def day(number):
    return (date(2030, 1, 1) + timedelta(number)).isoformat()


class Lab:
    """A repository whose files under cost/ say what its kernel adds to each benchmark."""

    def __init__(self, folder, capfd):
        self.folder, self._capfd = folder, capfd
        self.repo = History(folder / "linux")
        self.root = self.repo.commit([], "Start", {"arch/x86/Kconfig": "\n"})
        self.push(self.root, "main")
        self.push(self.root)
        self.nights, self.boots, self.machine, self.before_boot = 0, 0, 1.0, lambda: None
        self.noise = random.Random(0)
        self.plan()

    def plan(self, nightly=None, **keys):
        usual = {"kernels": ["git:linux@next"], "benchmarks": ["getpid", "poll", "fork"]}
        write_plan(self.folder, nightly, **usual | keys)

    def commit(self, parent, subject, **costs):
        name = hashlib.sha256(subject.encode()).hexdigest()[:8]
        return self.repo.commit([parent], subject, {f"cost/{name}": json.dumps(costs) + "\n"})

    def push(self, commit, branch="next"):
        self.repo.git("update-ref", f"refs/heads/{branch}", commit)
        return commit

    def build(self, repo, tree, recipe, label, say):
        blobs = [line.split()[2] for line in repo.text("ls-tree", tree, "cost/").splitlines()]
        costs = (
            [json.loads(line) for line in repo.text("show", *blobs).splitlines()] if blobs else []
        )
        if any("broken" in cost for cost in costs):
            (self.folder / "build.log").write_text("error: broken\n")
            raise kbuild.BuildFailed(f"does not build: broken. The log is {self.folder}/build.log")
        kernel = Kernel(name="", sha256=hashlib.sha256(tree.encode()).hexdigest(), release=tree)
        store.folder(kernel).mkdir(parents=True, exist_ok=True)
        store.image(kernel).write_text(json.dumps(costs))
        facts = {"format": 1, "release": tree, "fast_image": None}
        (store.folder(kernel) / "kernel.json").write_text(json.dumps(facts))
        return kernel

    def perform(self, request, watch):
        self.before_boot()
        self.boots += 1
        costs = json.loads(store.image(request.variant.kernel).read_text())
        timed = request.variant.target == "kvm"
        name, unit = ("time", "ns") if timed else ("instructions", "instructions")

        def result(task):
            value = (1000 + sum(cost.get(task.name, 0) for cost in costs)) * self.machine
            value *= self.noise.gauss(1, 0.01) if timed else 1
            metric = Metric(unit=unit, better="lower", value=value, converged=True)
            return Result(name=task.name, status="ok", primary=name, metrics={name: metric})

        source = "tsc" if timed else "icount"
        clock = Clock(source=source, unit=unit, ticks_per_unit=1, step=0, overhead=0)
        results = tuple(map(result, request.benchmarks))
        boot = Boot(request=request, environment=Environment(), clock=clock, benchmarks=results)
        return Outcome(boot, {})

    def __call__(self, *arguments, status=0):
        git.pin.cache_clear()
        git.open_repo.cache_clear()
        sys.argv[1:] = arguments
        found = cli.main()
        self.out, self.err = self._capfd.readouterr()
        assert found == status and "Traceback" not in self.err, self.out + self.err
        return json.loads(self.out) if "--json" in arguments else self.out

    def night(self, status=0, again=False):
        self.nights += not again
        self.report = self(
            "nightly", "plan.toml", "--date", day(self.nights), "--json", status=status
        )
        return heard(self.folder)


@pytest.fixture
def lab(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "argv", ["kerndrift"])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    lab = Lab(tmp_path, capfd)
    monkeypatch.setattr(kbuild, "build", lab.build)
    for target in (count.TARGET, kvm.TARGET):
        monkeypatch.setattr(target, "perform", lab.perform)
        for name in ("prepare", "identity"):
            monkeypatch.setattr(target, name, lambda *_: None)
    return lab


def test_each_culprit_is_announced_once_with_all_that_it_slows(lab):
    assert lab.night() == []
    boots = lab.boots
    assert lab.night(again=True) == [] and (lab.report["nights"], lab.boots) == ([], boots)
    wide = lab.commit(lab.commit(lab.root, "Tidy"), "$(touch oops); `id`", getpid=300, poll=100)
    narrow = lab.commit(lab.commit(wide, "Be quick", fork=-10), "Slow poll", poll=80)
    tip = lab.push(lab.commit(narrow, "Tidy more"))
    told = {one["regression"]["commit"]: one for one in lab.night(status=1, again=True)}
    assert lab.report["nights"] == [f"{day(1)}.002"]
    assert {c: slowed(one) for c, one in told.items()} == {
        wide: ["getpid", "poll"],
        narrow: ["poll"],
    }
    assert "getpid +30% and 1 more since commit" in told[wide]["subject"]
    assert "Reverting it at the bad end confirms" in told[wide]["text"]
    assert not (lab.folder / "oops").exists()

    assert lab.night() == []
    lab.push(lab.commit(tip, "Too little to tell of", getpid=10, fork=-200))
    assert lab("nightly", "plan.toml", "--date", day(9)) == ""
    assert lab("compare", f"history/nights/{day(9)}", "--json")["comparisons"]


def test_a_rebuilt_branch_has_one_culprit_whatever_its_hash(lab):
    lab.plan({"base": "main"})

    def rebuild(*more):
        tip = base = lab.push(lab.commit("main", f"Upstream {lab.nights}"), "main")
        tip = culprit = lab.commit(lab.commit(base, "Tidy"), "Slow getpid", getpid=200)
        for subject, cost in more:
            tip = lab.commit(tip, subject, getpid=cost)
        lab.push(tip)
        return culprit

    culprit = rebuild()
    (first,) = lab.night(status=1)
    patch = lab.repo.git("patch-id", "--stable", data=lab.repo.git("show", culprit) + "\n").split()[
        0
    ]
    assert (first["regression"]["commit"], first["regression"]["patch_id"]) == (culprit, patch)
    tonight = rebuild()
    assert lab.night() == [] and "Bisecting" not in lab.err
    (listed,) = lab("accept", "history", tonight[:12], "--json")["regressions"]
    assert listed["accepted"] and f"{first['id']}  {day(1)}  accepted" in lab("accept", "history")

    rebuild(("Slow it a bit more", 60))
    (further,) = lab.night(status=1)
    assert further["regression"]["subject"] == "Slow it a bit more"
    rebuild(("Slow it a bit more", 60))
    assert lab.night() == []
    lab.push("next", "main")
    assert lab.night() == [], "both are upstream now, and no news"
    lab.push(lab.push(lab.commit("main", "Slow upstream", fork=100), "main"))
    assert [one["regression"]["subject"] for one in lab.night(status=1)] == ["Slow upstream"]


def test_what_is_accepted_in_advance_or_before_delivery_stays_quiet(lab):
    lab.night()
    known = lab.push(lab.commit(lab.root, "A mitigation", getpid=500))
    lab("accept", "history", known, "--note", "security")
    assert lab.night() == []
    lab.push(lab.commit(known, "Another", poll=500))
    (lab.folder / "down").touch()
    assert lab.night(status=3) == []
    (lab.folder / "down").unlink()
    lab("accept", "history", lab.report["announcements"][0]["regression"]["patch_id"])
    assert lab.night() == []
    for name, cause in (("abcdef12", "knows no regression"), ("../x", "is no id")):
        assert cause in lab("accept", "history", name, "--json", status=2)["error"]
    assert "holds no nights" in lab("accept", "linux", "--json", status=2)["error"]


def test_without_a_budget_the_range_is_announced_and_only_once(lab):
    lab.plan({"base": "main", "bisect_minutes": 1e-6})
    for night in range(3):
        base = lab.push(lab.commit("main", f"Upstream {night}"), "main")
        lab.push(lab.commit(lab.commit(base, "Slow", getpid=200, fork=100), "Tidy"))
        told = lab.night(status=0 if night else 1)
        assert [slowed(one) for one in told] == ([] if night else [["fork", "getpid"]])
    lab.push("main")
    assert lab.night() == []
    lab.push(lab.commit("main", "Slow anew", getpid=200))
    (told,) = lab.night(status=1)
    assert not told["regression"]["found"] and "kerndrift bisect getpid --good" in told["text"]


def test_the_machines_shift_and_a_fluke_are_no_regressions(lab):
    lab.night()
    lab.machine = 1.3
    tip = lab.push(lab.commit(lab.root, "Tidy"))
    assert lab.night() == [] and "Looking into" not in lab.err
    tip = lab.push(lab.commit(tip, "Tidy more"))
    assert lab.night() == []
    path = lab.folder / f"history/nights/{day(3)}/night.json"
    night = json.loads(path.read_text())
    night["series"][0]["head"]["figures"]["poll"] = [2000] * 5
    path.write_text(json.dumps(night))
    assert lab.night(again=True) == [] and "Looking into poll" in lab.err
    assert lab.night() == [] and "Looking into" not in lab.err


def test_small_steps_are_announced_when_they_add_up(lab):
    lab.plan(benchmarks=["getpid"])
    told = []
    for night in range(6):
        lab.push(lab.commit("next", f"A little {night}", getpid=15))
        told += lab.night(status=int(night == 4))
    assert [one["regression"]["kind"] for one in told] == ["creep"]


def test_a_step_among_noisy_times_is_announced_once(lab):
    lab.plan(target="kvm", benchmarks=["getpid"], boots=2)
    told, commits = [], []
    for night in range(16):
        commits.append(lab.push(lab.commit("next", f"Work {night}", getpid=250 * (night == 8))))
        with contextlib.suppress(AssertionError):
            lab.night()
        told += heard(lab.folder)
        assert not json.loads(lab.out)["failures"]
    assert [one["regression"]["commit"] for one in told] == [commits[8]]


def test_a_night_without_figures_is_announced_and_a_lasting_failure_once(lab):
    lab.night()
    lab.push(lab.commit(lab.root, "Break it", broken=1))
    (told,) = lab.night(status=3)
    assert told["kind"] == "nothing-measured" and "does not build" in told["text"]
    assert lab.night(status=3, again=True) == []
    lab.plan(kernels=["git:linux@next", "git:linux@main", "git:linux@gone"])
    (told,) = lab.night(status=3)
    assert told["kind"] == "failure" and "has no commit 'gone'" in told["text"]
    assert lab.night(status=3) == []
    lab.plan()
    culprit = lab.push(lab.commit(lab.root, "Mend it, slowly", fork=100))
    assert [one["regression"]["commit"] for one in lab.night(status=1)] == [culprit]


def test_fetching_brings_the_new_head_and_a_failure_to_fetch_is_news(lab):
    History(lab.folder / "clone", lab.repo.path)
    lab.plan({"fetch": True}, kernels=["git:clone@origin/next"], benchmarks=["getpid"])
    lab.night()
    lab.push(lab.commit(lab.root, "Slow", getpid=100))
    assert len(lab.night(status=1)) == 1
    subprocess.run(["git", "-C", "clone", "remote", "set-url", "origin", "../absent"], check=True)
    assert "git fetch failed" in lab.night(status=3)[0]["text"]


def test_an_interrupted_night_is_finished_the_next_day(lab):
    def interrupt():
        if lab.boots == boots + 3:
            raise KeyboardInterrupt

    lab.night()
    culprit = lab.push(lab.commit(lab.root, "Slow", getpid=100))
    boots, lab.before_boot = lab.boots, interrupt
    lab("nightly", "plan.toml", "--date", day(2), "--jobs", "1", status=130)
    lab.before_boot, lab.nights = lambda: None, 2
    lab.push(lab.commit(culprit, "Tidy"))
    (told,) = lab.night(status=1)
    assert lab.report["nights"] == [day(2), day(3)] and "3 of " in lab.err
    assert (told["night"], told["regression"]["commit"]) == (day(2), culprit)

    # Nor does one that another plan began stand in the way.
    boots, lab.before_boot = lab.boots, interrupt
    lab("nightly", "plan.toml", "--date", day(4), "--jobs", "1", status=130)
    lab.before_boot, lab.nights = lambda: None, 4
    lab.plan(benchmarks=["poll"])
    assert "could not be resumed" in lab.night(status=3)[0]["text"]
    assert history.load(lab.folder / "history")[-1].series[0].head.figures.keys() == {"poll"}


def test_a_full_disk_is_announced(lab, monkeypatch):
    def refuse(handle):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    lab.night()
    monkeypatch.setattr(os, "fsync", refuse)
    (told,) = lab.night(status=3)
    assert told["kind"] == "nothing-measured" and "No space left" in told["text"]
    monkeypatch.setattr(os, "fsync", lambda _: None)
    assert lab.night() == []


def test_a_known_patch_that_comes_to_cost_more_is_news(lab):
    lab.plan({"base": "main"}, benchmarks=["getpid"])
    lab.push(lab.commit("main", "Slow", getpid=100))
    (first,) = lab.night(status=1)
    lab("accept", "history", first["id"])
    lab.push(
        lab.commit(lab.push(lab.commit("main", "Quick", getpid=-700), "main"), "Slow", getpid=100)
    )
    (second,) = lab.night(status=1)
    assert f"known as {first['id']}, but now costs more" in second["text"]
    lab.push(lab.commit("next", "Tidy"))
    assert lab.night() == []


def test_a_second_nightly_leaves_the_first_alone(lab):
    def intrude():
        lab.before_boot = lambda: None
        other = Tool(lab.folder, os.environ | {"PYTHONPATH": PYTHONPATH})
        reports.append(other.json("nightly", "plan.toml"))

    reports, lab.before_boot = [], intrude
    lab("nightly", "plan.toml", "--jobs", "1")
    assert [(report["busy"], report["nights"]) for report in reports] == [(True, [])]
    assert len(history.load(lab.folder / "history")) == 1


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status is None:
                time.sleep(1)
                return
            server.received += [body] * (server.status == 200)
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_is_tried_until_it_has_the_announcement(lab, webhook, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HOOK", f"http://127.0.0.1:{webhook.server_port}/s3cret")
    lab.plan({"webhook_env": "HOOK"}, benchmarks=["getpid"])
    lab("nightly", "plan.toml", "--test-announcement")
    assert [webhook.received.pop()["kind"], heard(lab.folder)[0]["kind"]] == ["test", "test"]
    lab.night()
    lab.push(lab.commit(lab.root, "Slow", getpid=100))
    webhook.status = 500
    (told,) = lab.night(status=3)
    lab.plan({"webhook_env": "HOOK", "announce_timeout": 0.2}, benchmarks=["getpid"])
    for webhook.status, problem in ((302, "status 302"), (None, "no answer within 0.2 s")):
        assert lab.night(status=3, again=True) == [], "the command has it already"
        assert problem in lab.err and "s3cret" not in lab.err + lab.out
    webhook.status = 200
    lab.plan({"webhook_env": "HOOK"}, benchmarks=["getpid"])
    assert lab.night(status=1) == [] and lab.night() == []
    assert [body["text"] for body in webhook.received] == [told["text"]]
    files = (path for path in (lab.folder / "history").rglob("*") if path.is_file())
    assert not any(b"s3cret" in path.read_bytes() for path in files)


def test_a_command_that_hangs_is_ended(lab):
    lab.plan({"command": "sleep 60", "announce_timeout": 0.1})
    error = lab("nightly", "plan.toml", "--test-announcement", "--json", status=3)["error"]
    assert "took over 0.1 s" in error


def test_a_mirror_that_is_down_is_announced(lab):
    lab.plan(kernels=["debian:all"])
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        mirror = f"http://me:s3cret@127.0.0.1:{deaf.getsockname()[1]}/debian"
        lab("nightly", "plan.toml", "--mirror", mirror, status=3)
    (told,) = heard(lab.folder)
    assert told["kind"] == "nothing-measured" and "s3cret" not in told["text"]


@pytest.mark.parametrize(
    ("nightly", "keys", "cause"),
    [
        ({"treshold": 1}, {}, "treshold"),
        ({"threshold": "5%"}, {}, "nightly.threshold"),
        ({"command": "absent-program"}, {}, "cannot find 'absent-program'"),
        ({"command": "mail 'open"}, {}, "No closing quotation"),
        ({"webhook": "file:///s3cret"}, {}, "no http:// or https:// URL"),
        ({"webhook_env": "KERNDRIFT_UNSET"}, {}, "KERNDRIFT_UNSET is not set"),
        ({"base": "mian"}, {}, "Did you mean 'main'?"),
        ({"base": "main"}, {"kernels": ["debian:6.1"]}, "is for git branches"),
        ({"reference": "debian:all"}, {}, "several kernels"),
        ({"history": "plan.toml"}, {}, "cannot use the folder"),
        ({}, {"kernels": []}, "follows no kernel"),
        ({}, {"kernels": ["git:linux@nxet"]}, "Did you mean 'next'?"),
        ({}, {"kernels": ["git:linux@worktree"]}, "no place in history"),
        ({}, {"target": "local"}, "reference kernel"),
        ({}, {"benchmarks": ["getpdi"]}, "getpid"),
    ],
)
def test_a_bad_plan_gets_one_line_and_starts_nothing(lab, nightly, keys, cause):
    lab.plan(nightly, **keys)
    lab("nightly", "plan.toml", status=2)
    (line,) = lab.err.splitlines()
    assert cause in line and "s3cret" not in line
    assert not (lab.folder / "history").exists() and not lab.boots


def test_a_build_that_stood_in_for_debians_is_confirmed_with_the_same_options():
    def fragments(source, *changes):
        heads = {
            f"debian:6.1{c}": Measured(name="", pinned=f"{source}:6.1.1-1{c}") for c in changes
        }
        series = tuple(Series(name=n, head=head, reference=head) for n, head in heads.items())
        return following.fragments_of("debian:6.1", Night(name="", series=series), Plan())

    assert fragments("debian-source", "", ",no-memcg") == ("causes",)
    assert fragments("debian", "", ",no-kpti") == ()


def test_the_example_units_are_valid(tmp_path):
    assert shutil.which("systemd-analyze"), "install systemd, which need not run"
    for unit in ROOT.glob("configs/lab/*.[st]*"):
        text = unit.read_text().replace("%h/.local/bin/kerndrift", "/bin/true")
        (tmp_path / unit.name).write_text(text)
    units = sorted(tmp_path.iterdir())
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert len(units) == 2 and (done.returncode, "kerndrift" in done.stderr) == (0, False), done


def real_night(tool, number):
    command = tool.command("nightly", "plan.toml", "--date", day(number))
    done = subprocess.run(command, cwd=tool.folder, env=tool.env, capture_output=True, text=True)
    told = heard(tool.folder)
    print(f"night {number}: {[one['subject'] for one in told]}", done.stdout, sep="\n")
    assert done.returncode == int(bool(told)) and "Traceback" not in done.stderr, done.stderr
    return told


@pytest.mark.slow
def test_replaying_debians_releases_raises_each_real_step_once(tmp_path):
    options = sources.Options()
    lines = debian.lines(options)
    line = lines[-3] if len(lines) < 4 else lines[1]
    points = [name for name in debian.releases(options) if name.startswith(f"debian:{line}.")]
    names = dict.fromkeys([points[0], points[-1], f"debian:{lines[-2]}", f"debian:{lines[-1]}"])
    releases = [sources.resolve(name, options)[0] for name in names]
    benchmarks = ["getpid", "small-read", "poll"]

    # The mirror's packages must not get into the user's cache. A copy keeps the symbols.
    for kernel in releases:
        shutil.copytree(store.folder(kernel), tmp_path / "cache/kerndrift/kernels" / kernel.sha256)
    archive, packages, raised = tmp_path / "mirror/debian", [], []
    write_plan(tmp_path, {"threshold": 2}, kernels=["debian:all"], benchmarks=benchmarks)
    with signer() as key:
        own = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONPATH": PYTHONPATH}
        own |= {"KERNDRIFT_MIRROR": f"file:{archive}", "KERNDRIFT_KEYRING": f"{key}/keyring.gpg"}
        tool = Tool(tmp_path, os.environ | own)
        for number, kernel in enumerate(releases):
            version = kernel.pinned.removeprefix("debian:")
            files = {f"boot/vmlinuz-{kernel.release}": store.image(kernel).read_bytes()}
            name = f"linux-image-{kernel.release}"
            packages.append(deb(archive / "pool", name, files, version, "none"))
            # apt takes a list of the same second for the one that it has.
            time.sleep(1)
            publish_suite(archive, "alpha", packages, key, alias="stable")
            for told in real_night(tool, 2 * number):
                assert told["regression"]["first_bad"] == kernel.pinned
                raised.append((kernel.pinned, slowed(told)))
            assert real_night(tool, 2 * number + 1) == []

        kernels = [word for kernel in releases for word in ("--kernel", kernel.pinned)]
        flags = ("--bench", ",".join(benchmarks), "--baseline", "previous", "--target", "count")
        tool("run", *kernels, *flags, "--boots", 4, "--out", "steps")
    real = {}
    for cell in tool.json("compare", "steps")["comparisons"]:
        if cell["verdict"] == "slower" and cell["change"] >= 0.02:
            real.setdefault(cell["new"], []).append(cell["benchmark"])
    assert real and raised == [(kernel, sorted(slower)) for kernel, slower in real.items()]


@pytest.mark.slow
@pytest.mark.xdist_group("building")
def test_a_force_pushed_branch_announces_its_slowdown_once(tmp_path):
    lines = debian.lines(sources.Options())
    source, _ = debian_source.repository("6.1" if "6.1" in lines else lines[0], sources.Options())
    # With the user's own cache, and at one path, so that only the first time takes a whole build.
    path = Path(os.environ.get("KERNDRIFT_TEST_REPO") or cache_dir() / "test-nightly-linux")
    shutil.rmtree(path, ignore_errors=True)
    linux = History(path, source.path)
    root = linux.git("rev-parse", "HEAD")
    getpid = "SYSCALL_DEFINE0(getpid)\n{\n"
    nops = '\tasm volatile(".rept 50; nop; .endr");\n'

    def idle(parent, name, number):
        code = f"int idle_{number}(void);\nint idle_{number}(void) {{ return {number}; }}\n"
        return linux.commit([parent], f"Add idle_{number}", {name: linux.read(parent, name) + code})

    def force_push(base, guilty):
        tip = culprit = idle(base, "kernel/range.c", 0)
        if guilty:
            files = {"kernel/sys.c": linux.read(tip, "kernel/sys.c").replace(getpid, getpid + nops)}
            tip = culprit = linux.commit([tip], "getpid: take a breath", files)
        linux.git("update-ref", "refs/heads/upstream", base)
        linux.git(
            "update-ref", "refs/heads/next", linux.commit([tip], "Add a note", {"NOTE": "\n"})
        )
        return culprit

    tool = Tool(tmp_path, os.environ | {"PYTHONPATH": PYTHONPATH})
    keys = {"benchmarks": ["getpid", "small-read"], "fragments": ["causes"]}
    write_plan(tmp_path, {"base": "upstream"}, kernels=[f"git:{path}@next"], **keys)
    force_push(root, guilty=False)
    assert real_night(tool, 0) == []
    culprit = force_push(root, guilty=True)
    (told,) = real_night(tool, 1)
    (effect,) = told["regression"]["effects"]
    assert (told["regression"]["commit"], effect["benchmark"]) == (culprit, "getpid")
    assert effect["new_value"] - effect["base_value"] == 50 and "sys_getpid" in told["text"]
    assert force_push(idle(root, "kernel/notifier.c", 1), guilty=True) != culprit
    assert real_night(tool, 2) == []
    linux.git("update-ref", "refs/heads/upstream", "next")
    assert real_night(tool, 3) == [], "merged upstream, it is still the same culprit"


def guests_of(tool):
    found, mark = [], f"XDG_CACHE_HOME={tool.env['XDG_CACHE_HOME']}\0".encode()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if b"\0-kernel\0" in (process / "cmdline").read_bytes():
                found += [process.name] * (mark in (process / "environ").read_bytes())
    return found


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.slow
def test_fifty_kills_lose_no_boot_and_leave_nothing_behind(kerndrift, kernels):
    folder, chance = (
        kerndrift.folder,
        random.Random(int(os.environ.get("KERNDRIFT_TEST_SEED", "0"))),
    )
    flags = ("--bench", "getpid", "--target", "count", "--boots", 1)
    ends = [word for kernel in kernels for word in ("--kernel", kernel)]
    (cell,) = kerndrift.json("run", *ends, *flags)["comparisons"]
    shutil.rmtree(Path(kerndrift.env["XDG_CACHE_HOME"], "kerndrift/counts"))
    good, bad = kernels if cell["change"] > 0 else kernels[::-1]

    def follow(name):
        shutil.copyfile(store.image(sources.resolve(name, sources.Options())[0]), folder / "image")

    def stored():
        files = (folder / "history").rglob("[!.]*")
        return {path for path in files if path.suffix in (".json", ".gz", ".txt")}

    write_plan(folder, kernels=["image"], benchmarks=["getpid"])
    follow(good)
    finished, kills, night, stages = {}, 0, 0, []
    while kills < 50:
        before = stored()
        command = kerndrift.command("nightly", "plan.toml", "--date", day(night))
        with subprocess.Popen(
            command,
            cwd=folder,
            env=kerndrift.env,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as process:
            # Two kills in three wait for progress, and so fall among the writes that follow it.
            moment = chance.choice(["start", "guest", "file", "file", "boot", "boot"])
            awaited = {
                "start": lambda: True,
                "guest": lambda: guests_of(kerndrift),
                "file": lambda old=before: stored() - old,
                "boot": lambda old=before: any(".boot." in path.name for path in stored() - old),
            }[moment]
            try:
                wait_for(lambda: process.poll() is not None or awaited())  # noqa: B023
                time.sleep(chance.uniform(0, 1 if moment in ("start", "guest") else 0.02))
            finally:
                process.kill()
            complaints = process.stderr.read().decode()
        if process.returncode == -signal.SIGKILL:
            kills += 1
            stages.append(complaints.strip().rpartition("\n")[2].partition(":")[0][:12])
        else:
            assert process.returncode in (0, 1), complaints
        if process.returncode >= 0 or (folder / f"history/nights/{day(night)}/night.json").exists():
            night += process.returncode >= 0 or night == 0
            follow(bad)
        wait_for(lambda: not guests_of(kerndrift), 10)
        for path in stored():
            data = path.read_bytes()
            if path.suffix != ".txt":
                json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)
            if ".boot." in path.name:
                finished.setdefault(path, (data, path.stat().st_ino))
        assert all((p.read_bytes(), p.stat().st_ino) == was for p, was in finished.items())

    print(f"{len(finished)} boots in {night + 1} nights; killed after {Counter(stages)}")
    command = kerndrift.command("nightly", "plan.toml", "--date", day(night + 1))
    assert subprocess.run(command, cwd=folder, env=kerndrift.env).returncode in (0, 1)
    assert all((p.read_bytes(), p.stat().st_ino) == was for p, was in finished.items())
    assert all(json.loads(data)["status"] == "ok" for data, _ in finished.values())
    assert not list((folder / "history").rglob("*.partial"))
    assert not any(one.failures for one in history.load(folder / "history"))
    # A kill between a delivery and its receipt repeats it, under the same id.
    assert (
        len({(one["kind"] == "regression") and one["id"] for one in heard(folder)} - {False}) == 1
    )
