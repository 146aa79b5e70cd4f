"""Executor slurm: its bookkeeping against a scripted Slurm, then the whole on a real cluster."""

import os
from pathlib import Path

import msgspec
import pytest

from kerndrift.host import locks
from kerndrift.kernels.build.repo import Repo
from kerndrift.run.executors.slurm import arrays, sbatch, worker
from kerndrift.run.executors.slurm.spool import ATTEMPTS, Order, Reply, Spool
from kerndrift.run.measure import Measurer
from kerndrift.spec.plan import Lab
from kerndrift_analysis.base.errors import InputError, WorkError
from kerndrift_analysis.formats.records import Boot, Request, Settings, Variant
from support.slurm_cluster import NODES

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
