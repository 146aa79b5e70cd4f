"""Executor slurm: its bookkeeping against a scripted Slurm, then the whole on a real cluster."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest

import slurm_cluster
from git_history import History
from kerndrift.host import locks
from kerndrift.kernels import Options, sources, store
from kerndrift.kernels.build.repo import Repo
from kerndrift.run.executors.slurm import arrays, sbatch, worker
from kerndrift.run.executors.slurm.spool import ATTEMPTS, Order, Reply, Spool
from kerndrift.run.measure import Measurer
from kerndrift.spec.plan import Lab
from kerndrift_analysis.base.errors import InputError, WorkError
from kerndrift_analysis.formats.records import Boot, Request, Settings, Variant
from slurm_cluster import NODES, until

SLURM = ("--executor", "slurm")
TIMED = ("run", "--target", "local", "--config", "seccomp", "--bench", "getpid")


class Scripted:
    """Stands in for Slurm. `behave(submission, index)` says what becomes of each task."""

    def __init__(self, folder):
        self.folder = folder
        self.orders, self.options, self.known, self.cancelled = [], [], [], 0
        self.behave = lambda submission, index: {}

    def submit(self, options, script, python, path):
        order = msgspec.msgpack.decode(Path(path).read_bytes(), type=Order)
        array = len(self.orders)
        self.orders.append(order)
        self.options.append(options)
        self.spool = Spool(Path(path).parent)
        for index, items in enumerate(order.tasks):
            self._run(str(array), index, items, **self.behave(array, index))
        return str(array)

    def _run(
        self, array, index, items, state="COMPLETED", node="n1", done=None, ok=True, reason=""
    ):
        for item in items[:done]:
            boot = Boot(status="ok" if ok else "failed", reason=node, benchmarks=())
            self.spool.answer(item.key, Reply(node=node, boot=boot, failed=not ok))
        if state:
            self.known.append(sbatch.Task(array, index, state, node, reason))

    def cancel(self, name):
        self.known, self.cancelled = [], self.cancelled + 1

    def seeds(self, submission):
        return [[item.request.seed for item in task] for task in self.orders[submission].tasks]

    def measurer(self, executor="slurm"):
        return Measurer(self.folder, Lab(executor=executor))

    def measure(self, target, number, executor="slurm"):
        with self.measurer(executor) as measurer:
            return measurer.measure(requests(target, number), "Measuring")


def requests(target, number):
    variant = Variant(name="v", target=target)
    return [
        Request(variant=variant, benchmarks=(), settings=Settings(), seed=n) for n in range(number)
    ]


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    slurm = Scripted(tmp_path / "boots")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(sbatch, "check", lambda options: None)
    monkeypatch.setattr(sbatch, "submit", slurm.submit)
    monkeypatch.setattr(sbatch, "cancel", slurm.cancel)
    monkeypatch.setattr(sbatch, "tasks", lambda name: slurm.known)
    for name in ("_TICK_SECONDS", "_SLOWEST_POLL_SECONDS", "_LOG_SECONDS"):
        monkeypatch.setattr(arrays, name, 0)
    return slurm


@pytest.mark.parametrize("state", ["CANCELLED", "NODE_FAIL", "TIMEOUT", "PREEMPTED", None])
def test_only_a_lost_job_is_run_again(scripted, state):
    scripted.behave = lambda n, i: {"state": state, "done": 0} if (n, i) == (0, 1) else {}
    assert [boot.request.seed for boot in scripted.measure("count", 3)] == [0, 1, 2]
    assert [scripted.seeds(0), scripted.seeds(1)] == [[[0], [1], [2]], [[1]]]
    assert "--exclusive" not in scripted.options[0]
    assert not scripted.spool.folder.exists()


def test_a_failure_is_the_kernels_only_if_its_job_ended_well(scripted):
    first = [{"ok": False}, {"ok": False, "state": "OUT_OF_MEMORY"}]
    scripted.behave = lambda n, i: {} if n else first[i]
    assert [boot.status for boot in scripted.measure("count", 2)] == ["failed", "ok"]


def test_attempts_are_bounded_and_the_rest_is_kept(scripted):
    scripted.behave = lambda n, i: {} if i else {"state": "TIMEOUT", "done": 0}
    with pytest.raises(WorkError, match=r"ended as TIMEOUT on n1.*--time"):
        scripted.measure("count", 2)
    assert len(scripted.orders) == ATTEMPTS
    assert len(list(scripted.folder.glob("*.boot.json"))) == 1


def test_a_timed_job_that_gets_on_is_never_given_up(scripted):
    scripted.behave = lambda n, i: {"state": "TIMEOUT", "done": 1}
    assert len(scripted.measure("local", 3 * ATTEMPTS)) == 3 * ATTEMPTS


def test_timed_boots_keep_their_order_and_their_first_node(scripted):
    script = [{"state": "NODE_FAIL", "done": 0}, {"state": "CANCELLED", "done": 2, "node": "n2"}]
    script += [{"node": "n1"}, {"node": "n2"}, {"node": "n2"}]
    scripted.behave = lambda n, i: script[n]
    scripted.measure("local", 4)
    assert {boot.reason for boot in scripted.measure("local", 6)} == {"n2"}
    assert [order.node for order in scripted.orders] == ["", "", "n2", "n2", "n2"]
    assert [scripted.seeds(n) for n in (1, 3, 4)] == [[[0, 1, 2, 3]], [[2, 3]], [[4, 5]]]
    assert {"--exclusive", "--nodelist=n2"} <= {*scripted.options[-1]}


def test_a_timed_run_cannot_change_its_executor(scripted, tmp_path):
    scripted.measure("local", 1)
    with pytest.raises(InputError, match="from the Slurm node n1"):
        scripted.measure("local", 2, "local")
    scripted.folder = tmp_path / "other"
    assert scripted.measure("local", 1, "local")[0].seconds > 0
    with pytest.raises(InputError, match="made without Slurm"):
        scripted.measure("local", 2)


def test_resuming_cancels_what_is_left_and_takes_what_was_finished(scripted, monkeypatch):
    def killed(*arguments):
        scripted.submit(*arguments)
        raise SystemExit

    scripted.behave = lambda n, i: [{}, {"ok": False}, {"state": "RUNNING", "done": 0}][i]
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(sbatch, "submit", killed)
        scripted.measurer().measure(requests("count", 3), "Measuring")
    scripted.behave = lambda n, i: {"node": f"after {scripted.cancelled}"}
    assert [boot.reason for boot in scripted.measure("count", 3)] == ["n1", "after 1", "after 1"]


def test_a_job_that_can_never_start_is_cancelled_and_leaves_no_run(scripted):
    scripted.behave = lambda n, i: {"state": "PENDING", "done": 0, "reason": "PartitionConfig"}
    with pytest.raises(InputError, match=r"can never start.*PartitionConfig"):
        scripted.measure("count", 1)
    assert scripted.cancelled and not scripted.folder.exists()


@pytest.mark.parametrize(
    ("named", "restarts", "works"),
    [("", 0, True), ("", 1, False), ("n1", 1, True), ("n2", 0, False), ("n1", ATTEMPTS, False)],
)
def test_a_requeued_timed_job_works_only_on_the_runs_node(tmp_path, named, restarts, works):
    path = Spool(tmp_path).place(Order(tasks=((),), timed=True, node=named))
    assert (worker.work(path, 0, "n1", restarts) == "") == works


def test_nodes_share_neither_a_build_folder_nor_a_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    repo, homes = Repo(tmp_path, tmp_path, tmp_path), set()
    for node in ("", *NODES):
        monkeypatch.setenv("SLURMD_NODENAME", node)
        homes.add(repo.home)
    assert len(homes) == 3
    monkeypatch.setattr(locks, "say", pytest.fail)
    with locks.machine(alone=True):
        monkeypatch.setattr(os, "uname", lambda: os.uname_result(["", "another", "", "", ""]))
        with locks.machine(alone=True):
            pass


def test_bad_input_gets_one_line(kerndrift, tmp_path):
    assert "Did you mean 'slurm'" in kerndrift.refusal(*TIMED, "--executor", "slrum")
    assert "cannot find sbatch" in kerndrift.refusal(*TIMED, *SLURM, PATH=str(tmp_path))
    assert "outside its control" in kerndrift.refusal("run", "--target", "ssh://lab.test", *SLURM)
    for name in ("sbatch", "squeue", "scancel"):
        (tmp_path / name).touch(0o755)
    for option, words in (("lab", "long form"), ("--array=1", "Leave it out")):
        assert words in kerndrift.refusal(*TIMED, *SLURM, f"--sbatch={option}", PATH=str(tmp_path))


def on_cluster(test):
    return pytest.mark.slow(pytest.mark.xdist_group("slurm")(test))


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster.running() as started:
        yield started


@pytest.fixture
def tool(kerndrift, cluster):
    """kerndrift beside the cluster. It may leave no job behind."""
    kerndrift.env |= cluster.env
    plain = kerndrift.command
    kerndrift.command = lambda *arguments: [*cluster.prefix, *plain(*arguments)]
    yield kerndrift
    until(lambda: not cluster.jobs(), 5)


@contextmanager
def started(tool, *arguments, status=0):
    """Lend a running command, and afterwards leave what it said in its `said`."""
    with subprocess.Popen(
        tool.command(*arguments),
        cwd=tool.folder,
        env=tool.env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
            process.said = process.communicate(timeout=900)[1]
        finally:
            process.terminate()
    assert process.returncode == status, process.said


def job_running(cluster, program):
    """Return the id of a job of this cluster that is running the program at this moment."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if not (process / "comm").read_text().startswith(program):
                continue
            variables = os.fsdecode((process / "environ").read_bytes()).split("\0")
        except OSError:
            continue
        env = dict(variable.partition("=")[::2] for variable in variables)
        if env.get("SLURM_CONF") == cluster.env["SLURM_CONF"] and "SLURM_JOB_ID" in env:
            booting = b"-kernel" in (process / "cmdline").read_bytes()
            if booting or not program.startswith("qemu"):
                return f"{env['SLURM_ARRAY_JOB_ID']}_{env['SLURM_ARRAY_TASK_ID']}"
    return None


def hosts(tool, run):
    return {boot["environment"]["host"] for boot in tool.boots(run)}


@on_cluster
def test_the_cluster_listens_only_inside_its_own_loopback(cluster):
    assert re.findall(r"^ *(\w+):", cluster("cat", "/proc/net/dev"), re.MULTILINE).count("lo") == 1
    assert not cluster("cat", "/proc/net/route").splitlines()[1:]
    inside = re.findall(r'"slurm\w+",pid=\d+', cluster("ss", "-ltnp"))
    outside = subprocess.run(["ss", "-ltnp"], capture_output=True, text=True, check=True).stdout
    assert len(inside) == 3 and not any(daemon in outside for daemon in inside)


@on_cluster
def test_counts_survive_a_cancelled_job_and_equal_those_without_slurm(tool, cluster, kernels):
    plan = ("run", "--kernel", kernels[0], "--config", "no-kpti", "--target", "count")
    plan += ("--bench", "getpid", "--bench", "small-read", "--boots", "2")
    tool(*plan, "--out", "here")
    odd = "a b; $(c) %j"
    with started(tool, *plan, *SLURM, "--fresh", "--out", odd) as run:
        victim = until(lambda: job_running(cluster, "qemu-system"))
        cluster("scancel", victim)
    assert f"job {victim} ended as CANCELLED" in run.said and run.said.count("run again") == 1

    def counts(run):
        return [(boot["request"], boot["status"], boot["benchmarks"]) for boot in tool.boots(run)]

    assert len(counts(odd)) == 4 and counts(odd) == counts("here")
    assert {node for _, node in cluster.jobs("COMPLETED,CANCELLED")} >= {*NODES}


@on_cluster
def test_a_timed_comparison_stays_on_one_node(tool, cluster):
    plan = (*TIMED, "--boots", "20", "--samples", "20000", *SLURM, "--out", "run")
    with started(tool, *plan) as run:
        until(lambda: tool.boots("run"))
        ((job, node),) = cluster.jobs("RUNNING")
        assert "OverSubscribe=NO" in cluster("scontrol", "show", "job", job)
        cluster("scontrol", "update", f"nodename={node}", "state=drain", "reason=test")
        cluster("scontrol", "requeue", job)
        until(lambda: cluster.jobs("PENDING"))
        # Slurm would wait two minutes before it starts a requeued job, now on the other node.
        cluster("scontrol", "update", f"jobid={job}", "starttime=now")
        until(lambda: [other for other, _ in cluster.jobs("PENDING") if other != job], 200)
        cluster("scontrol", "update", f"nodename={node}", "state=resume")
    assert f", on {node}" in run.said
    boots = sorted(tool.boots("run"), key=lambda boot: boot["started"])
    assert len(boots) == 40 and hosts(tool, "run") == {node}
    assert all(boot["status"] == "ok" and boot["seconds"] > 0 for boot in boots)
    seeds = {}
    for boot in boots:
        seeds.setdefault(boot["started"], []).append(boot["request"]["seed"])
    in_turn = [seed for second in seeds.values() for seed in sorted(second)]
    assert in_turn == sorted(in_turn)


@on_cluster
def test_a_failed_node_costs_no_count(tool, cluster, kernels):
    plan = ("run", "--kernel", kernels[0], "--target", "count", "--bench", "getpid", "--boots", "1")
    with started(tool, *plan, *SLURM, "--sbatch=--no-requeue", "--out", "run") as run:
        until(lambda: job_running(cluster, "qemu-system"))
        ((_, node),) = cluster.jobs("RUNNING")
        cluster("scontrol", "update", f"nodename={node}", "state=down", "reason=test")
        until(lambda: tool.boots("run"))
        # It may have come back by itself.
        cluster("scontrol", "update", f"nodename={node}", "state=resume", check=False)
    assert "ended as NODE_FAIL" in run.said
    assert [boot["status"] for boot in tool.boots("run")] == ["ok"]


@on_cluster
def test_a_suspended_boot_is_made_again(tool, cluster):
    plan = ("run", "--target", "local", "--command", "nap=sleep 1", "--samples", "5")
    with started(tool, *plan, "--boots", "1", *SLURM, "--out", "run"):
        job = until(lambda: job_running(cluster, "kerndrift-bench"))
        cluster("scontrol", "suspend", job)
        time.sleep(12)
        cluster("scontrol", "resume", job)
    (boot,) = tool.boots("run")
    assert boot["benchmarks"][0]["status"] == "ok" and boot["seconds"] < 12


@on_cluster
def test_ctrl_c_cancels_and_kill_9_loses_nothing(tool, cluster):
    plan = (*TIMED, "--boots", "20", "--samples", "20000", *SLURM, "--out", "run")
    with started(tool, *plan, "--sbatch=--nodelist=n2", status=130) as run:
        until(lambda: tool.boots("run"))
        run.send_signal(signal.SIGINT)
    assert not cluster.jobs()
    before = len(tool.boots("run"))
    with started(tool, *plan, status=-signal.SIGKILL) as run:
        until(lambda: len(tool.boots("run")) > before)
        run.kill()
    kept = tool.boots("run")
    assert len(kept) < 40
    assert "Cancelling" in tool(*plan).stderr
    boots = tool.boots("run")
    assert len(boots) == 40 and all(boot in boots for boot in kept) and hosts(tool, "run") == {"n2"}
    assert all(result["status"] == "ok" for boot in boots for result in boot["benchmarks"])
    assert not list(Path(tool.env["XDG_CACHE_HOME"], "kerndrift/slurm").iterdir())


@on_cluster
def test_what_the_cluster_cannot_do_gets_one_line(tool, cluster):
    def refusal(*options):
        return tool.refusal(*TIMED, *SLURM, *(f"--sbatch=--{option}" for option in options))

    assert "unrecognized option" in refusal("no-such-option")
    assert "invalid partition" in refusal("partition=nowhere")
    assert "PartitionTimeLimit" in refusal("partition=brief", "time=60")
    assert re.search("PartitionConfig|not available", refusal("cpus-per-task=64"))
    done = tool(*TIMED, *SLURM, status=3, XDG_CACHE_HOME=str(cluster.unshared))
    assert f"may not see {cluster.unshared}" in done.stderr.splitlines()[-1]


@on_cluster
def test_paths_reach_jobs_as_data(tool):
    cache = tool.folder / "a b; $(touch x) '%j"
    tool(*TIMED, "--boots", "1", *SLURM, "--out", "run", XDG_CACHE_HOME=str(cache))
    assert hosts(tool, "run") < {*NODES}


# A stand-in for Linux: its image is a real kernel's, with the tree's own file `mark` appended.
_MAKEFILE = """\
allnoconfig:
\tcp $(KCONFIG_ALLCONFIG) $(O)/.config
bzImage:
\techo "$(shell cat mark) $$SLURMD_NODENAME" >> {log}
\t! grep broken mark || {{ echo 'mark:1: error: broken'; false; }}
\t$(CC) --version | grep clang
\tsleep 3
\tmkdir -p $(O)/arch/x86/boot
\tcat {image} mark > $(O)/arch/x86/boot/bzImage
\tcp {vmlinux} $(O)/vmlinux
\ttouch $(O)/System.map
"""


@on_cluster
def test_builds_go_out_as_one_array(tool, cluster, kernels):
    (real,) = sources.resolve(kernels[0], Options())
    log, tree = tool.folder / "compiled", History(tool.folder / "linux")
    makefile = _MAKEFILE.format(log=log, image=store.image(real), vmlinux=store.fast_image(real))
    files = {"Makefile": makefile, "arch/x86/Kconfig": ""}
    tree.check_out(tree.commit([], "Old", files | {"mark": "old\n"}))
    broken = tree.commit([], "Broken", files | {"mark": "broken\n"})
    # The work tree's snapshot is made here, and must be found on a node.
    (tree.path / "mark").write_text("new\n")
    # These images are no use to anyone afterwards.
    Path(tool.env["XDG_CACHE_HOME"], "kerndrift/kernels").unlink()
    plan = ["run", "--target", "count", "--bench", "getpid", *SLURM, "--dry-run", "--json"]
    plan += [f"--cc={shutil.which('clang')}"]
    plan += [f"--kernel=git:linux@{revision}" for revision in ("HEAD", "worktree", broken)]

    done = tool(*plan)
    assert "Building 3 kernels with Slurm" in done.stderr and done.stderr.count("Slurm job") == 1
    old, new, failed = (variant["kernel"] for variant in json.loads(done.stdout)["variants"])
    assert old["sha256"] != new["sha256"] and "error: broken" in failed["failure"]
    assert "clang" in old["build"]["compiler"] and old["build"]["cc"] == shutil.which("clang")
    compiled = [line.split() for line in log.read_text().splitlines()]
    good = {mark: node for mark, *node in compiled if mark != "broken"}
    assert sorted(good.values()) == [[node] for node in NODES] and len(compiled) == 4
    assert "Slurm" not in tool(*plan[:-1]).stderr
