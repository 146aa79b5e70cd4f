"""kerndrift import of hyperfine's JSON."""

import gzip
import json
import statistics
import subprocess

import pytest

from kerndrift_analysis.formats import runs


def first_layout(command, times, codes=None, **parameters):
    codes = codes or [0] * len(times)
    return {"command": command, "times": times, "exit_codes": codes, "parameters": parameters}


def second_layout(command, times, codes=None, **parameters):
    measurements = [
        {"time_wall_clock": {"value": time, "unit": "second"}, "exit_code": code}
        for time, code in zip(times, codes or [0] * len(times), strict=True)
    ]
    values = {name: {"value": value} for name, value in parameters.items()}
    return {
        "command": "unnamed",
        "name": command,
        "measurements": measurements,
        "parameters": values,
    }


def write(kerndrift, name, *results, **top):
    (kerndrift.folder / name).write_text(json.dumps(top | {"results": results}, indent=2))


def results(kerndrift, folder="run"):
    return [boot.benchmarks for boot in runs.load(kerndrift.folder / folder).boots]


def test_the_real_hyperfine_with_a_scan_and_a_failing_command(kerndrift):
    command = ["hyperfine", "-N", "-i", "-r", "3", "-P", "n", "1", "2", "--export-json", "h.json"]
    subprocess.run([*command, "sleep 0.0{n}", "false"], cwd=kerndrift.folder, check=True)
    found = kerndrift.json("import", "h.json", "--out", "run")
    assert found["variants"] == ["h"]
    (boot,) = results(kerndrift)
    assert {result.name: result.status for result in boot} == {
        "sleep 0.01": "ok",
        "sleep 0.02": "ok",
        "false (n=1)": "failed",
        "false (n=2)": "failed",
    }
    theirs = json.loads((kerndrift.folder / "h.json").read_text())["results"][0]
    median = theirs.get("summary", {}).get("time_wall_clock", theirs)["median"]
    assert boot[0].samples == 3 and boot[0].metrics["time"].value == pytest.approx(median * 1e9)
    assert "3 of 3 runs failed, the first with exit status 1" in found["notes"][0]


@pytest.mark.parametrize("layout", [first_layout, second_layout])
def test_many_steady_runs_are_one_boot_and_give_no_verdict(kerndrift, layout):
    times = [0.01 + n * 1e-7 for n in range(200)]
    write(kerndrift, "6.1.json", layout("make -j2", times))
    write(kerndrift, "6.12.json", layout("make -j2", [time * 2 for time in times]))
    assert (
        "Each file is one boot"
        in kerndrift("import", "6.1.json", "6.12.json", "--out", "run").stdout
    )
    (cell,) = kerndrift.json("compare", "run")["comparisons"]
    assert (cell["benchmark"], cell["base"], cell["new"]) == ("make -j2", "6.1", "6.12")
    assert cell["base_value"] == pytest.approx(statistics.median(times) * 1e9)
    assert cell["change"] == pytest.approx(1)
    assert (cell["verdict"], cell["boots"]) == ("inconclusive", [1, 1])
    assert cell["interval"] is None and not cell["tails"]
    assert "+100% on 6.12, which is not yet certain" in kerndrift.json("report", "run")["headline"]


@pytest.mark.parametrize("layout", [first_layout, second_layout])
def test_one_failed_run_leaves_no_figure_and_repeats_stay_apart(kerndrift, layout):
    same = [layout("a", [1]), layout("a", [2])]
    write(kerndrift, "h.json", *same, layout("b", [1, 0.001], [0, None]), layout("c", [0]))
    packed = gzip.compress((kerndrift.folder / "h.json").read_text().encode("utf-16"))
    (kerndrift.folder / "h.json.gz").write_bytes(packed)
    assert kerndrift.json("import", "h.json.gz", "--out", "run")["variants"] == ["h"]
    (boot,) = results(kerndrift)
    assert [result.name for result in boot] == ["a", "a (2)", "b", "c"]
    assert (boot[2].status, boot[2].metrics) == ("failed", {}) and "a signal" in boot[2].reason


def test_what_is_not_hyperfines_is_refused(kerndrift):
    def refusal(*results, **top):
        write(kerndrift, "h.json", *results, **top)
        return kerndrift.refusal("import", "h.json", "--out", "run")

    in_hours = second_layout("a", [1])
    in_hours["measurements"][0]["time_wall_clock"]["unit"] = "hour"
    assert "no results" in refusal()
    assert "no times for 'a'" in refusal({"command": "a"})
    assert "results[0].times[1]" in refusal(first_layout("a", [1, -1]))
    assert "'hour'" in refusal(in_hours)
    assert "schema 3" in refusal(schema_version=3)
    assert "limit of 1,000" in refusal(*[first_layout("a", [1])] * 1001)
    (kerndrift.folder / "h.json").write_text("")
    assert "it is empty" in kerndrift.refusal("import", "h.json")
    write(kerndrift, "h.json", first_layout("a", [1]))
    (kerndrift.folder / "l.csv").write_text("Test Name:,4.0\ngetpid kbest:,0.000000075\n")
    assert "one kind at a time" in kerndrift.refusal("import", "h.json", "l.csv")
    assert not (kerndrift.folder / "run").exists()
