"""Plans, flags and the commands that boot no guest."""

import json
from pathlib import Path

import pytest

from kerndrift.spec import configs
from support import kernel_files
from support.tool import ROOT

LOCAL = ("run", "--target", "local", "--bench", "getpid", "--samples", 20)


@pytest.fixture
def images(kerndrift, tmp_path):
    """Two images that can be named but not booted, kept out of the user's cache."""
    kerndrift.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    files = {name: kernel_files.bzimage(nops=n) for n, name in enumerate(["old", "a,b/new,1"])}
    kernel_files.write(tmp_path, files)
    return list(files)


def dry_run(kerndrift, *arguments):
    return kerndrift.json("run", *arguments, "--target", "count", "--dry-run")


def names(document):
    return [variant["name"] for variant in document["variants"]]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("comapre", "Did you mean 'compare'?"),
        ("plan.toml", "Did you mean 'run plan.toml'?"),
        ("list kernles", "Did you mean 'kernels'?"),
        ("run --kernle x", "Did you mean '--kernel'?"),
        ("run --bench getpdi", "Did you mean 'getpid'?"),
        ("run --config no-kpit", "Did you mean 'no-kpti'?"),
        ("run --config ABSENT.TOML", "cannot read config ABSENT.TOML"),
        ("run --config pti=off", "--append pti=off"),
        ("run --variant debian:6.1,no-kpit", "Did you mean 'no-kpti'?"),
        ("run --variant installed:6.1,no-kpit", "Did you mean 'no-kpti'?"),
        ("run --target cuont", "Did you mean 'count'?"),
        ("run --target local --kernel x", "target local measures the running kernel"),
        ("run --size getpid=3", "getpid has no size"),
        ("run --boots 0", "bad boots"),
        ("run --timeout nan", "bad timeout"),
        ("run --append é", "bad boot parameters"),
        ("run absent.toml", "cannot read plan absent.toml"),
        ("run --kernel /etc/passwd", "is not an x86-64 Linux kernel"),
        pytest.param(f"run --kernel {'x' * 300},kpti", "name too long", id="long-name"),
    ],
)
def test_a_mistake_gets_one_line_and_starts_nothing(kerndrift, command, words):
    assert words in kerndrift.refusal(*command.split())
    assert not list(kerndrift.folder.iterdir())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('kernel = ["x"]', "unknown key 'kernel'. Did you mean 'kernels'?"),
        ("max-boots = 3", "Did you mean 'max_boots'?"),
        ('kernels = "x"', 'Write kernels = ["..."].'),
        ("benchmarks = []", "bad benchmarks"),
        ("\nboots = three", "line 2"),
        ("format = 99", "Upgrade kerndrift"),
    ],
)
def test_a_bad_plan_is_refused_by_name(kerndrift, text, words):
    (kerndrift.folder / "plan.toml").write_text(text)
    line = kerndrift.refusal("run", "plan.toml")
    assert words in line and "plan.toml" in line


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ('fact = "cpu_flag", lacks = "x"', "Did you mean 'cpu_flags'?"),
        ('fact = "cpu_flags.pti", lacks = "x"', "Did you mean 'cpu_flags'?"),
        ('fact = "mitigations", lacks = "x"', "mitigations.NAME"),
        ('fact = "thp", matches = "("', "bad pattern '('"),
        ('fact = "thp", match = "never"', "unknown field match"),
        ('fact = "thp"', "matches or lacks"),
    ],
)
def test_a_check_that_could_prove_nothing_is_refused(kerndrift, check, words):
    (kerndrift.folder / "own.toml").write_text(f'cmdline = "a=1"\nchecks = [{{{check}}}]')
    assert words in kerndrift.refusal(*LOCAL, "--config", "own.toml")


def test_with_json_an_error_is_a_document_too(kerndrift):
    assert "'getpid'" in kerndrift.json("run", "--bench", "getpdi", status=2)["error"]


@pytest.mark.parametrize(
    ("text", "kernel", "changes"),
    [
        ("debian:6.1,no-kpti, no-retpoline", "debian:6.1", ["no-kpti", "no-retpoline"]),
        ("a,b/bzImage,kpti,default", "a,b/bzImage", ["kpti"]),
        ("a,kpti/bzImage", "a,kpti/bzImage", []),
        ("linux,kpti", "linux,kpti", []),
        ("linux,kpti,no-kpti", "linux,kpti", ["no-kpti"]),
        ("x,kpti,append=isolcpus=1,2", "x", ["kpti", "append=isolcpus=1,2"]),
    ],
)
def test_configs_are_stripped_from_the_right(tmp_path, monkeypatch, text, kernel, changes):
    monkeypatch.chdir(tmp_path)
    Path("linux,kpti").touch()
    found, applied = configs.split_variant(text)
    assert (found, [config.name for config in applied]) == (kernel, changes)


def test_a_plan_and_flags_say_the_same_and_flags_win(kerndrift, images):
    (kerndrift.folder / "plan.toml").write_text(
        f'kernels = {json.dumps(images)}\nconfigs = ["no-kpti,no-retpoline"]\nboots = 3\n'
        'benchmarks = ["*-poll", "getpid"]\nsizes = { big-poll = 50 }',
        newline="\r\n",
        encoding="utf-8-sig",
    )
    flags = ["--kernel", images[0], "--kernel", images[1], "--config", "no-kpti,no-retpoline"]
    flags += ["--boots", 3, "--bench", "*-poll,getpid", "--size", "big-poll=50"]
    planned = dry_run(kerndrift, "plan.toml")
    assert planned == dry_run(kerndrift, *flags)
    assert names(planned) == [k + c for k in images for c in ("", ",no-kpti,no-retpoline")]
    assert len(planned["boots"]) == 12
    assert {"name": "big-poll", "size": 50} in planned["boots"][0]["request"]["benchmarks"]
    assert len(dry_run(kerndrift, "plan.toml", "--boots", 1)["boots"]) == 4


def test_a_dry_run_prints_the_command_and_writes_no_results(kerndrift, images):
    variant = f"{images[1]},no-kpti,append=isolcpus=1,2"
    shown = kerndrift("run", "--variant", variant, "--target", "count", "--dry-run").stdout
    assert variant in shown and "qemu-system-x86_64" in shown and "pti=off isolcpus=1,2'" in shown
    assert not (kerndrift.folder / "results").exists()


def test_two_configs_with_one_name_are_not_taken_for_one(kerndrift, images):
    files = {f"{n}/own.toml": f'cmdline = "audit={n}"'.encode() for n in (0, 1)}
    kernel_files.write(kerndrift.folder, files)
    flags = ("--kernel", images[0], "--config", "0/own.toml", "--config", "1/own.toml")
    assert "old,own" in kerndrift.refusal("run", *flags, "--target", "count", "--dry-run")


def test_every_shipped_plan_resolves(kerndrift, images):
    plans = list(ROOT.glob("configs/plans/*.toml"))
    assert plans and all(dry_run(kerndrift, plan, "--kernel", images[0])["boots"] for plan in plans)


def test_a_run_that_could_not_start_does_not_claim_its_folder(kerndrift, images):
    flags = ("run", "--kernel", images[0], "--target", "count", "--out", "out")
    assert "cannot find absent" in kerndrift.refusal(*flags, KERNDRIFT_QEMU="absent")
    kerndrift(*LOCAL, "--out", "out")
    assert len(kerndrift.boots("out")) >= 5


def test_a_finished_folder_refuses_another_plan_and_repeats_no_boot(kerndrift):
    kerndrift(*LOCAL, "--out", "out")
    before = kerndrift.boots("out")
    assert "different plan: seed differs" in kerndrift.refusal(*LOCAL, "--out", "out", "--seed", 1)
    kerndrift(*LOCAL, "--out", "out")
    assert kerndrift.boots("out") == before


def test_the_running_kernel_is_timed_and_a_config_is_missing_there(kerndrift):
    assert "ns per operation" in kerndrift(*LOCAL).stdout
    (cell,) = kerndrift.json(*LOCAL, "--config", "no-kpti")["comparisons"]
    assert cell["verdict"] == "missing" and "needs a reboot" in cell["reason"]
    assert len(list(kerndrift.folder.glob("results/*/run.json"))) == 2


def test_a_crash_is_reported_and_the_rest_is_kept(faulty):
    shown = faulty(*LOCAL, "--bench", "test-crash", "--out", "out", status=3).stdout
    assert "test-crash failed: killed by signal 11" in shown
    rows = {(r["name"], r["status"]) for boot in faulty.boots("out") for r in boot["benchmarks"]}
    assert rows == {("getpid", "ok"), ("test-crash", "failed")}


@pytest.mark.parametrize(("what", "name"), [("benchmarks", "big-fork"), ("configs", "no-kpti")])
def test_list_shows_the_same_names_as_text_and_as_json(kerndrift, what, name):
    rows = kerndrift.json("list", what)[what]
    # The large sets that are not in `all` take one line each.
    folded = {row["name"] for row in rows if row.get("only_by_name")}
    listed = [row["name"] for row in rows if row["name"] not in folded]
    lines = kerndrift("list", what).stdout.splitlines()
    assert name in listed and max(map(len, lines)) <= 80
    shown = [line.split()[0] for line in lines if line[0] not in " ("]
    assert [one for one in shown if one not in folded] == listed


def test_list_marks_cached_kernels(kerndrift, kernels):
    listed = kerndrift.json("list", "kernels")["kernels"]
    assert sum(row["cached"] for row in listed) >= len(kernels)


def test_help_and_version(kerndrift):
    assert {"run", "compare", "list", "doctor"} <= set(kerndrift("--help").stdout.split())
    assert "--dry-run" in kerndrift("run", "--help").stdout
    assert kerndrift("--version").stdout[0].isdigit()


def test_doctor_names_the_remedy_for_a_missing_qemu(kerndrift, kernels):
    checks = {
        row["check"]: row for row in kerndrift.json("doctor", KERNDRIFT_QEMU="absent")["checks"]
    }
    assert checks["local"]["ok"] and checks["debian"]["ok"]
    for name in ("qemu", "count", "kvm"):
        assert not checks[name]["ok"] and "Install QEMU" in checks[name]["detail"]
