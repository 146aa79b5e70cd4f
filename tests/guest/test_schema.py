"""The published JSON Schemas, against what the programs really write."""

import gzip
import json
import subprocess

import pytest
from jsonschema import Draft202012Validator

from kerndrift.host.paths import binary
from kerndrift_analysis import schemas
from support.tool import ROOT


def published(kind):
    return json.loads((ROOT / f"docs/schema/{kind}.schema.json").read_text())


def faults(kind, document):
    return [
        error.json_path for error in Draft202012Validator(published(kind)).iter_errors(document)
    ]


def check_run(folder):
    assert not faults("run", json.loads((folder / "run.json").read_text()))
    boots = [json.loads(path.read_text()) for path in folder.glob("boots/*.boot.json")]
    assert boots and all(boot["benchmarks"][0]["status"] == "ok" for boot in boots)
    assert not any(faults("boot", boot) for boot in boots)


@pytest.mark.parametrize("kind", schemas.KINDS)
def test_the_published_schema_is_current(kind):
    current = json.loads(schemas.text(kind))
    assert published(kind) == current, "Run: ./run.sh schema --out docs/schema"
    Draft202012Validator.check_schema(published(kind))
    assert '"additionalProperties": false' not in schemas.text(kind)


def test_the_command_prints_one_or_writes_all(kerndrift, tmp_path):
    printed = kerndrift.json("schema", "boot")
    assert "K-best" in printed["$defs"]["Metric"]["properties"]["value"]["description"]
    assert len(kerndrift.json("schema", "--out", "all")["files"]) == len(schemas.KINDS)
    assert json.loads((tmp_path / "all/boot.schema.json").read_text()) == printed
    assert "Name one of run, boot" in kerndrift.refusal("schema")


def test_the_binarys_output_is_valid_until_it_is_damaged():
    boot = json.loads(subprocess.check_output([binary("kerndrift-bench"), "getpid", "--json"]))
    assert not faults("boot", boot | {"added": 1})
    assert faults("boot", boot | {"format": 2}) == ["$.format"]
    assert faults("boot", {"benchmarks": []}) == ["$"]
    boot["benchmarks"][0]["metrics"]["time"]["value"] = -1
    assert faults("boot", boot) == ["$.benchmarks[0].metrics.time.value"]


def test_a_local_run_and_its_comparison_are_valid(kerndrift, tmp_path):
    flags = "--target local --bench getpid --config seccomp --boots 3 --samples 200 --out run"
    assert not faults("compare", kerndrift.json("run", *flags.split()))
    check_run(tmp_path / "run")
    comparison = kerndrift.json("compare", "run")
    assert not faults("compare", comparison)
    comparison["comparisons"][0]["verdict"] = "worse"
    assert faults("compare", comparison) == ["$.comparisons[0].verdict"]


def test_a_counted_night_with_its_run_and_profiles_is_valid(kerndrift, kernels, tmp_path):
    plan = f'kernels = ["{kernels[0]}"]\nbenchmarks = ["getpid"]\ntarget = "count"\nboots = 1\n'
    (tmp_path / "plan.toml").write_text(plan)
    kerndrift("nightly", "plan.toml", "--out", "history")
    (folder,) = tmp_path.glob("history/nights/*")
    check_run(folder)
    night = json.loads((folder / "night.json").read_text())
    assert night["series"] and not faults("night", night)
    assert faults("night", night | {"series": [{"name": "a"}]})
    profile = json.loads(gzip.decompress(min(folder.glob("boots/*.gz")).read_bytes()))
    assert not faults("profile", profile)
    profile["benchmarks"]["getpid"]["nodes"][0][3] = -1
    assert faults("profile", profile) == ["$.benchmarks.getpid.nodes[0][3]"]
