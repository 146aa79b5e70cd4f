"""The plugin's counts reach a result by the benchmark's name and the samples' numbers."""

import json

from kerndrift.targets import Outcome
from kerndrift.targets.qemu import plugin
from kerndrift_analysis.formats.records import Boot, Metric, Result


def line(name, numbers):
    counts = {"name": name, "numbers": numbers, "typical": 0, "samples": [[1, 0, 0]], "nodes": []}
    return json.dumps(counts | {"metrics": {"instructions": [ord(name)] * len(numbers)}}) + "\n"


def test_counts_are_matched_by_name_and_dropped_unless_every_sample_is_there():
    clock = {"primary": "icount", "metrics": {"icount": Metric.of("icount", 1, [1])}}
    results = tuple(Result(name=name, status="ok", samples=2, **clock) for name in "abcd")
    output = line("d", [0, 1]) + line("c", [0, 0]) + line("x", [0, 1]) + line("a", [0, 1])
    boot = plugin.merged(Outcome(Boot(benchmarks=results), {}), output.encode()).boot
    counted = {r.name: m.value for r in boot.benchmarks if (m := r.metrics.get("instructions"))}
    assert counted == {"a": ord("a"), "d": ord("d")}
