"""Run-time knobs on this machine. Those of files are set only in a network namespace of our own."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.tool import until

KNOB = "/proc/sys/net/ipv4/tcp_syn_retries"
LOCAL = ("run", "--target", "local", "--bench", "getpid", "--boots", 2)
PRIVATE = ("unshare", "--user", "--map-root-user", "--net")


def config(kerndrift, **knobs):
    lines = "".join(f"{json.dumps(name)} = {json.dumps(value)}\n" for name, value in knobs.items())
    (kerndrift.folder / "own.toml").write_text(f"[knobs]\n{lines}")
    return "--config", "own.toml"


@pytest.fixture
def namespace():
    """The prefix of a command that runs in one private network namespace."""
    holder = subprocess.Popen(
        [*PRIVATE, "sh", "-c", "echo; exec sleep 600"], stdout=subprocess.PIPE
    )
    assert holder.stdout.readline(), "these tests need user namespaces"
    yield ("nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials")
    holder.kill()
    holder.communicate()


def value(namespace, path=KNOB):
    return subprocess.check_output([*namespace, "cat", path], text=True).strip()


def knobs_of(kerndrift, run):
    return [knob for boot in kerndrift.boots(run) for knob in boot["environment"]["knobs"]]


def test_a_knob_of_the_process_needs_no_flag_and_proves_itself(kerndrift):
    document = kerndrift.json(*LOCAL, "--config", "seccomp", "--out", "out")
    assert "running,seccomp: changes seccomp: 'off' to 'on'" in document["notes"]
    assert document["comparisons"][0]["verdict"] != "missing"


def test_a_knob_of_the_machine_needs_consent(kerndrift, namespace):
    line = kerndrift.refusal(*LOCAL, *config(kerndrift, **{KNOB: "3"}), prefix=namespace)
    assert KNOB in line and "--machine-knobs" in line
    assert not (kerndrift.folder / "results").exists()


def test_every_file_of_a_pattern_is_set_and_put_back(kerndrift, namespace):
    pattern = "/proc/sys/net/ipv4/tcp_syn*_retries"
    before = value(namespace)
    flags = (*config(kerndrift, **{pattern: "3"}), "--machine-knobs", "--out", "out")
    kerndrift(*LOCAL, *flags, prefix=namespace)
    seen = {(Path(knob["name"]).name, knob["after"]) for knob in knobs_of(kerndrift, "out")}
    assert seen == {("tcp_syn_retries", "3"), ("tcp_synack_retries", "3")}
    assert value(namespace) == before != "3"


@pytest.mark.parametrize(
    ("name", "wanted", "status", "words"),
    [
        ("/proc/sys/net/ipv4/no_such_knob", "1", 0, "has no /proc/sys/net/ipv4/no_such_knob"),
        (KNOB, "many", 0, "refuses 'many'"),
        (KNOB, "0x3", 3, "reads '3', not '0x3'"),
        (KNOB, "6", 0, "already"),
    ],
)
def test_a_knob_that_changes_nothing_is_never_unchanged(
    kerndrift, namespace, name, wanted, status, words
):
    flags = (*config(kerndrift, **{name: wanted}), "--machine-knobs")
    (cell,) = kerndrift.json(*LOCAL, *flags, prefix=namespace, status=status)["comparisons"]
    assert cell["verdict"] == "missing" and words in cell["reason"]
    assert value(namespace) == "6"


def descendants(pid):
    children = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in children for child in path.read_text().split()]


@pytest.mark.parametrize("ending", ["ctrl-c", "kill the driver", "kill the binary"])
def test_knobs_are_put_back_however_a_run_ends(kerndrift, namespace, ending):
    flags = (*config(kerndrift, **{KNOB: "3"}), "--machine-knobs", "--command", "nap=sleep 0.4")
    command = [*namespace, *kerndrift.command("run", "--target", "local", "--boots", 50, *flags)]
    with subprocess.Popen(command, cwd=kerndrift.folder, env=kerndrift.env) as driver:
        try:
            until(lambda: value(namespace) == "3")
            if ending == "kill the binary":
                driver.send_signal(signal.SIGSTOP)
                os.kill(descendants(driver.pid)[0], signal.SIGKILL)
            elif ending == "ctrl-c":
                driver.send_signal(signal.SIGINT)
                assert driver.wait(30) == 130 and value(namespace) == "6"
            else:
                driver.kill()
            until(lambda: value(namespace) == "6")
        finally:
            driver.kill()


@pytest.mark.parametrize(
    ("name", "wanted", "words"),
    [
        ("/etc/passwd", "x", "Name a file in /sys or /proc/sys"),
        ("/sys/../etc/passwd", "x", "unknown knob"),
        ("secomp", "on", "Did you mean 'seccomp'?"),
        ("thp", "never", '"on" or "off"'),
        (KNOB, "1\n2", "one short line"),
    ],
)
def test_bad_knobs_are_refused(kerndrift, name, wanted, words):
    assert words in kerndrift.refusal(*LOCAL, *config(kerndrift, **{name: wanted}))
