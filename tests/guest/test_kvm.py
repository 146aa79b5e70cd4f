"""Targets kvm and auto, with emulation standing in for the accelerator."""

import json
import os
import subprocess
import time

import pytest

from kerndrift.targets.qemu import vcpus
from kerndrift_analysis.base.errors import HostFault


def test_auto_takes_kvm_and_interleaves_its_boots(kerndrift, kernels, kvm_boots):
    two_cpus = ("cross-cpu-wakeup", "tlb-shootdown")
    flags = ("--kernel", kernels[0], "--samples", 10, "--boot-timeout", 300)
    flags += ("--bench", ",".join(["getpid", *two_cpus]))
    done = kerndrift("run", *flags, "--config", "no-kpti", "--boots", 2, "--out", "out", "--json")
    assert "Target kvm." in done.stderr
    _trial, *measured = kvm_boots()
    assert ["pti=off" in parameters for parameters in measured] == [False, True, True, False]

    cell = json.loads(done.stdout)["comparisons"][0]
    assert (cell["metric"], cell["unit"], cell["boots"]) == ("time", "ns", [2, 2])
    wanted = "ok" if len(os.sched_getaffinity(0)) > 1 else "skipped"
    for boot in kerndrift.boots("out"):
        statuses = {row["name"]: row["status"] for row in boot["benchmarks"]}
        assert statuses == {"getpid": "ok"} | dict.fromkeys(two_cpus, wanted)
        assert boot["host"]["release"] == os.uname().release
        assert boot["vcpus"] == boot["host"]["preferred_cpus"][:2][::-1]
        assert boot["environment"]["cpus"] == len(boot["vcpus"])
        assert "nokaslr" not in boot["environment"]["cmdline"]

    # The trial's answer is remembered, but a time is never reused.
    kerndrift("run", *flags, "--target", "kvm", "--boots", 1)
    assert len(kvm_boots()) == 1 + 4 + 1


def paused_qemu(channel):
    options = ("-nodefaults", "-display", "none", "-accel", "tcg,thread=multi", "-smp", "2")
    command = ["qemu-system-x86_64", *options, *vcpus.options(str(channel)), "-monitor", "stdio"]
    return subprocess.Popen(
        command, pass_fds=[channel], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def test_each_vcpu_is_pinned_before_the_guest_runs():
    allowed = sorted(os.sched_getaffinity(0))
    cpus = [allowed[-1], allowed[0]]
    with vcpus.pinned(cpus) as channel, paused_qemu(channel) as qemu:

        def ask(command, word):
            print(command, file=qemu.stdin, flush=True)
            return next(line for line in qemu.stdout if word in line)

        try:
            while "running" not in ask("info status", "VM status"):
                time.sleep(0.05)
            threads = [ask("info cpus", f"CPU #{n}").rpartition("thread_id=")[2] for n in (0, 1)]
            found = [os.sched_getaffinity(int(thread.split()[0])) for thread in threads]
        finally:
            qemu.kill()
    assert found == [{cpu} for cpu in cpus]


def test_a_guest_that_cannot_be_pinned_does_not_run():
    with (
        pytest.raises(HostFault, match="cannot pin"),
        vcpus.pinned([4000, 4001]) as channel,
        paused_qemu(channel) as qemu,
    ):
        qemu.wait(120)


def test_where_kvm_guests_hang_auto_counts_and_says_so(kerndrift, kernels, kvm_boots):
    flags = ("run", "--kernel", kernels[0], "--bench", "getpid", "--boots", 1)
    done = kerndrift(*flags, KVM_HANGS="1")
    assert "Target count" in done.stderr and "a guest with KVM did not start" in done.stderr
    assert "instructions per operation" in " ".join(done.stdout.split())
    assert "Use --target count" in kerndrift.refusal(*flags, "--target", "kvm", KVM_HANGS="1")
    assert len(kvm_boots()) == 1


def test_doctor_tries_kvm_again_once_it_is_mended(kerndrift, kernels, kvm_boots):
    def findings(**env):
        checks = kerndrift.json("doctor", **env)["checks"]
        return {row["check"]: row["ok"] for row in checks if row["check"] in ("count", "kvm")}

    assert findings(KVM_HANGS="1") == {"count": True, "kvm": False}
    assert findings() == {"count": True, "kvm": True}
