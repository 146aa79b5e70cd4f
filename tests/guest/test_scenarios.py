"""Configs that attach BPF programs. They reach a whole machine, so they attach only in guests."""

from kerndrift.run import variants
from kerndrift.run.executors._boot import turns
from kerndrift.spec import configs
from kerndrift_analysis.formats.records import Request, Settings
from support.bpf_objects import ON_ENTRY, ONE_GUEST, compiled, rows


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

    for one, other, groups in (("seccomp", "default", 1), ("probe=kprobe", "default", 2)):
        assert len(turns([request(one), request(other)])) == groups
        assert len(turns([request(other), request(one)])) == groups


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
