"""Configs that attach BPF programs. They reach a whole machine, so they attach only in guests."""

import json
import subprocess

import pytest

from conftest import ROOT
from kerndrift.run import variants
from kerndrift.spec import configs
from kerndrift.targets import local
from kerndrift_analysis.formats.records import Request, Settings

ONE_GUEST = ("--target", "count", "--boots", "1", "--jobs", "1", "--out", "run")
HEADER = """
#define SEC(name) __attribute__((section(name), used))
char licence[] SEC("license") = "GPL";
"""
ON_ENTRY = 'SEC("raw_tp/sys_enter") int enter(void *context) { return 0; }\n'


def compiled(folder, name, source):
    command = ["clang", "-target", "bpf", "-O2", "-g", "-c", "-xc", "-", "-o", folder / name]
    subprocess.run(command, input=HEADER + source, text=True, check=True)
    return folder / name


def rows(attachment):
    return {row["benchmark"]: row for row in attachment["benchmarks"]}


def test_bad_objects_probes_and_patterns_are_refused_before_any_boot(kerndrift, tmp_path):
    whole = compiled(tmp_path, "whole.o", ON_ENTRY).read_bytes()
    (tmp_path / "cut.o").write_bytes(whole[:-10])
    (tmp_path / "text.o").write_text("no object")
    (tmp_path / "own.toml").write_text('[attach]\ntracepoints = ["sched"]\n')
    for config, words in {
        "bpf=cut.o": "cut short",
        "bpf=text.o": "no ELF file",
        "bpf=/bin/sh": "not for little-endian BPF",
        "bpf=absent.o": "no such file",
        "probe=kprob": "Did you mean 'kprobe'",
        "probe=control": "no probe is named",
        "own.toml": "bad pattern 'sched'",
        "scenario-1,probe=kprobe": "both attach",
        "bpf=whole.o": "--machine-knobs",
    }.items():
        assert words in kerndrift.refusal("run", "--target", "local", "--config", config)


def test_an_attaching_variant_has_this_machine_to_itself():
    def request(text):
        variant = variants.make(None, configs.parse(text), "local", "")
        return Request(variant=variant, benchmarks=(), settings=Settings(), seed=0)

    assert local.may_join(request("seccomp"), [request("default")])
    assert not local.may_join(request("probe=kprobe"), [request("default")])
    assert not local.may_join(request("default"), [request("scenario-9")])


def test_an_object_is_known_by_its_content(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    path = compiled(tmp_path, "mine.o", ON_ENTRY)
    first = configs.load(f"bpf={path}")
    assert configs.split_variant(f"some,kernel,bpf={path}") == ("some,kernel", (first,))
    compiled(tmp_path, "mine.o", ON_ENTRY.replace("return 0", "return 1"))
    assert configs.load(f"bpf={path}").attach.sha256 != first.attach.sha256


def test_a_probe_and_an_object_cost_only_where_they_fire(kerndrift, kernels, tmp_path):
    tail = 'SEC("kprobe") int tail(void *context) { return 0; }\n'
    compiled(tmp_path, "mine.o", ON_ENTRY + tail)
    chosen = ("--config", "probe=kprobe", "--config", "bpf=mine.o", "--bench", "getpid,small-read")
    found = kerndrift.json("run", "--kernel", kernels[0], *chosen, *ONE_GUEST)
    probe, own = found["attachments"]
    assert (probe["probes"], own["probes"], own["refused_names"]) == (1, 1, ["kprobe"])
    assert rows(probe)["getpid"]["per_operation"] == rows(probe)["getpid"]["added"] == 0
    for row in (rows(probe)["small-read"], *own["benchmarks"]):
        assert row["per_operation"] == 1 and 20 < row["cost_per_event"] < 2000
    for cost in (probe["attach"], probe["detach"], own["attach"], own["detach"]):
        assert cost["unit"] == "kernel instructions" and cost["value"] > 1000
    assert "cost/event" in kerndrift("compare", "run").stdout


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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
