"""Runs and builds on a real Slurm cluster, on this machine's loopback."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from kerndrift.kernels import Options, sources, store
from support import slurm_cluster
from support.git_history import History
from support.slurm_cluster import NODES, until

pytestmark = pytest.mark.xdist_group("slurm")

SLURM = ("--executor", "slurm")
TIMED = ("run", "--target", "local", "--config", "seccomp", "--bench", "getpid")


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
            booting = b"-no-reboot" in (process / "cmdline").read_bytes()
            if booting or not program.startswith("qemu"):
                return f"{env['SLURM_ARRAY_JOB_ID']}_{env['SLURM_ARRAY_TASK_ID']}"
    return None


def hosts(tool, run):
    return {boot["environment"]["host"] for boot in tool.boots(run)}


def test_the_cluster_listens_only_inside_its_own_loopback(cluster):
    assert re.findall(r"^ *(\w+):", cluster("cat", "/proc/net/dev"), re.MULTILINE).count("lo") == 1
    assert not cluster("cat", "/proc/net/route").splitlines()[1:]
    inside = re.findall(r'"slurm\w+",pid=\d+', cluster("ss", "-ltnp"))
    outside = subprocess.run(["ss", "-ltnp"], capture_output=True, text=True, check=True).stdout
    assert len(inside) == 3 and not any(daemon in outside for daemon in inside)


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


def test_a_suspended_boot_is_made_again(tool, cluster):
    plan = ("run", "--target", "local", "--command", "nap=sleep 1", "--samples", "5")
    with started(tool, *plan, "--boots", "1", *SLURM, "--out", "run"):
        job = until(lambda: job_running(cluster, "kerndrift-bench"))
        cluster("scontrol", "suspend", job)
        time.sleep(12)
        cluster("scontrol", "resume", job)
    (boot,) = tool.boots("run")
    assert boot["benchmarks"][0]["status"] == "ok" and boot["seconds"] < 12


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


def test_what_the_cluster_cannot_do_gets_one_line(tool, cluster):
    def refusal(*options):
        return tool.refusal(*TIMED, *SLURM, *(f"--sbatch=--{option}" for option in options))

    assert "unrecognized option" in refusal("no-such-option")
    assert "invalid partition" in refusal("partition=nowhere")
    assert "PartitionTimeLimit" in refusal("partition=brief", "time=60")
    assert re.search("PartitionConfig|not available", refusal("cpus-per-task=64"))
    done = tool(*TIMED, *SLURM, status=3, XDG_CACHE_HOME=str(cluster.unshared))
    assert f"may not see {cluster.unshared}" in done.stderr.splitlines()[-1]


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
