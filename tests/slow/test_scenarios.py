"""Probes and users' programs, attached around real workloads."""

import json

import pytest

from support.bpf_objects import ONE_GUEST, compiled, rows
from support.tool import ROOT


def test_a_missing_hook_does_not_apply_and_a_bad_program_fails(kerndrift, kernels, tmp_path):
    body = "int one(long **context) { return %s; }\n"
    sources = {
        "kprobe.o": 'SEC("kprobe/no_such_function") ' + body % "0",
        "fentry.o": 'SEC("fentry/no_such_function") ' + body % "0",
        "unsafe.o": 'SEC("raw_tp/sys_enter") ' + body % "**context",
        "nowhere.o": 'SEC("xdp") ' + body % "0",
    }
    chosen = [
        f"--config=bpf={compiled(tmp_path, name, text).name}" for name, text in sources.items()
    ]
    arguments = ("run", "--kernel", kernels[0], "--bench", "getpid", *chosen, *ONE_GUEST)
    found = kerndrift.json(*arguments, status=3)
    statuses = [cell["status"] for cell in found["comparisons"]]
    assert statuses == ["not-applicable", "not-applicable", "failed", "failed"]
    assert all("no_such_function" in cell["reason"] for cell in found["comparisons"][:2])
    unsafe, nowhere = found["failures"]
    assert "the verifier refuses it" in unsafe and "invalid mem access" in unsafe
    assert "says where to attach" in nowhere and not found["attachments"]


@pytest.mark.parametrize("age", [0, 1])
def test_a_scenario_counts_each_probe_around_a_build(kerndrift, kernels, tmp_path, age):
    (tmp_path / "mix.toml").write_text(
        "[attach]\n"
        'functions = ["vfs_read", "{fs}_create", "no_such_function", "arch_cpu_idle_enter"]\n'
        'tracepoints = ["syscalls:sys_*_getpid", "sched:sched_process_exec"]\n'
    )
    chosen = ("--config", "mix.toml", "--bench", "compile,getpid,small-read")
    (mix,) = kerndrift.json("run", "--kernel", kernels[age], *chosen, *ONE_GUEST)["attachments"]
    assert (mix["probes"], mix["fired"], mix["dropped"]) == (7, 7, 0)
    assert "no_such_function" in mix["unmatched"] and mix["way"].startswith("kprobe")
    assert mix["refused"] == 2 or "arch_cpu_idle_enter" in mix["unmatched"]
    assert rows(mix)["getpid"]["per_operation"] == 2
    # A kernel with one instance of a return probe loses returns while another task sleeps there.
    returns = mix["unreturned"] < 10
    assert rows(mix)["small-read"]["per_operation"] == 1 + returns
    # For each file an exec, a new object, and a read of the source and of eight headers.
    assert rows(mix)["compile"]["per_operation"] >= 1 + 2 + (1 + returns) * 9
    assert all(row["cost_per_event"] > 20 for row in mix["benchmarks"])


def test_a_timed_job_reports_times_and_kill_leaves_nothing(kerndrift, kernels, tmp_path):
    short = {"name": "small-read", "samples": 20}
    for name, task in {"short": short, "long": short | {"samples": 5_000_000}}.items():
        job = {"format": 1, "benchmarks": [task], "attach": {"probe": "per-event"}}
        (tmp_path / f"{name}.json").write_text(json.dumps(job))
    (tmp_path / "bench").write_bytes((ROOT / "build/kerndrift-bench").read_bytes())
    (tmp_path / "bench").chmod(0o755)
    (tmp_path / "kill.sh").write_text(
        """set -e
        probed() { read -r line </sys/kernel/debug/kprobes/list; }
        ./bench --job short.json >frames
        { read -r start; read -r result; read -r end; } <frames
        case "$start" in *'"attached":{"cost":{"value":'*'"unit":"ns"'*) ;; *) exit 11;; esac
        case "$result" in *'"config_firings":'[1-9]*) ;; *) exit 12;; esac
        case "$end" in *'"unit":"ns"'*'"dropped":0'*) ;; *) exit 13;; esac
        if probed; then exit 14; fi
        ./bench --job long.json >/dev/null &
        until probed; do sleep 0.01; done
        kill -9 $!
        sleep 2
        if probed; then exit 15; fi
        """
    )
    files = [f"--file={name}" for name in ("bench", "short.json", "long.json", "sleep")]
    command = ("--command", "kill=sh kill.sh", "--samples", "1", *files)
    kerndrift("run", "--kernel", kernels[0], *command, *ONE_GUEST)
    ((result,),) = (boot["benchmarks"] for boot in kerndrift.boots("run"))
    assert result["status"] == "ok"
