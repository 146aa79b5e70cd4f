"""Target ssh, on a Debian machine in a guest."""

import shutil
import signal
import subprocess
import threading

import pytest

from kerndrift.kernels import Machine, Options, sources
from kerndrift.kernels.sources import debian, debian_source
from kerndrift.targets.lab import address, claim
from kerndrift.targets.lab.connection import Connection, Failed
from support import lab_machine
from support.git_history import History
from support.tool import Tool, until


@pytest.fixture(scope="module")
def linux():
    """Debian's source, at a path that stays the same so that its builds are incremental."""
    subprocess.run([lab_machine.SETUP, "setup", "build-kernels", "lab-test"], check=True)
    repo, version = debian_source.repository("6.1", Options())
    path = lab_machine.HOME / f"linux-{version}"
    shutil.rmtree(path, ignore_errors=True)
    return History(path, repo.path)


@pytest.fixture(scope="module")
def own(linux):
    """The lab machine's own kernel."""
    machine = Machine(host="lab", flavour="", kconfig="", modules=())
    options = Options(fragments=("qemu-disk",), machine=machine, say=print)
    (kernel,) = sources.resolve(f"git:{linux.path}@main", options)
    assert not kernel.failure
    return kernel


@pytest.fixture(scope="module")
def machine(own, tmp_path_factory):
    with lab_machine.running(lab_machine.image(own), tmp_path_factory.mktemp("lab")) as running:
        yield running


GREETING = "virtio_net: built from git"
DRIVER_INIT = "static __init int virtio_net_driver_init(void)\n{\n\tint ret;\n"
# Stuck in the initramfs, before the timer that would bring it back has started.
HANGING = "append=rootdelay=100000"
PANICKING = "append=rdinit=/none root=/dev/none"


@pytest.fixture(scope="module")
def patched(linux):
    """A kernel of the same release as the machine's own, which differs only in a module."""
    name = "drivers/net/virtio_net.c"
    text = linux.read("main", name).replace(
        DRIVER_INIT, f'{DRIVER_INIT}\tpr_info("{GREETING}\\n");'
    )
    return f"git:{linux.path}@{linux.commit(['main'], 'virtio_net: say hello', {name: text})}"


@pytest.fixture
def lab(machine):
    """The machine, which each test must leave on its own kernel and with nothing left over."""
    before = machine.state()
    yield machine
    assert machine.state() == before


@pytest.fixture
def driver(tmp_path):
    """kerndrift with the user's own cache, since a cold build takes many minutes."""
    return Tool(tmp_path)


def on(lab, *variants, user="root", out="out"):
    where = ("--target", f"ssh://{user}@lab", "--ssh-config", lab.config, "--out", out)
    listed = [word for variant in variants for word in ("--variant", variant)]
    return ("run", *where, *listed, "--bench", "getpid", "--boots", 1)


def boots_by_variant(driver, out="out"):
    return {boot["request"]["variant"]["name"]: boot for boot in driver.boots(out)}


@pytest.mark.xdist_group("lab")
class TestOnAMachine:
    @pytest.mark.parametrize(("method", "user"), [("grub", "root"), ("kexec", "tester")])
    def test_a_newer_debian_kernel_boots_once(self, lab, driver, method, user):
        lines = debian.lines(Options())
        line = lines[lines.index("6.1") + 1]
        command = ("--command", "true=/bin/true", "--bench", "true", "--cmdline", 'a.b="c $d"')
        driver(*on(lab, f"debian:{line}", user=user), "--boot-method", method, *command)
        (boot,) = driver.boots("out")
        assert [result["status"] for result in boot["benchmarks"]] == ["ok", "ok"]
        assert boot["environment"]["release"].startswith(f"{line}.")
        cmdline = boot["environment"]["cmdline"]
        assert "panic=5" in cmdline and ("BOOT_IMAGE" in cmdline) == (method == "grub")

    def test_a_trace_comes_back(self, lab, driver):
        lines = debian.lines(Options())
        where = ("--target", "ssh://root@lab", "--ssh-config", lab.config, "--boot-method=kexec")
        kernel = f"--kernel=debian:{lines[lines.index('6.1') + 1]}"
        found = driver.json("trace", "context-switch", kernel, "--samples=300", *where)
        assert found["whole"] and found["samples"] == 300 and found["has_kernel"]

    def test_a_kernel_from_git_then_one_that_panics(self, lab, driver, own, patched):
        driver(*on(lab, patched, f"{patched},{PANICKING}"), status=3)
        boots = boots_by_variant(driver)
        good, bad = boots[patched], boots[f"{patched},{PANICKING}"]
        assert good["benchmarks"][0]["status"] == "ok"
        assert good["environment"]["release"] == own.release
        assert GREETING in (driver.folder / "out/boots" / good["artifacts"]["console"]).read_text()
        assert bad["status"] == "failed" and "came back on its own kernel" in bad["reason"]
        assert "Kernel panic" in lab.console()

    def test_a_hung_kernel_is_power_cycled_and_the_plan_goes_on(self, lab, driver, patched):
        variants = (f"{patched},{HANGING}", patched)
        rescue = ("--boot-timeout", 60, "--power-cycle", lab.power_cycle)
        done = driver(*on(lab, *variants), *rescue, status=3)
        assert "Running the power-cycle command" in done.stderr
        boots = boots_by_variant(driver)
        assert [boots[name]["status"] for name in variants] == ["timed-out", "ok"]

    def test_after_a_kill_the_next_run_cleans_up_and_ctrl_c_does_too(self, lab, driver, patched):
        for ending, status in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
            starts = lab.console().count("kerndrift.boot=")
            command = driver.command(*on(lab, patched), "--cmdline", "loglevel=7")
            with subprocess.Popen(
                command, cwd=driver.folder, env=driver.env, stderr=subprocess.PIPE, text=True
            ) as run:
                until(
                    lambda run=run, starts=starts: (
                        run.poll() or lab.console().count("kerndrift.boot=") > starts + 1
                    ),
                    600,
                )
                run.send_signal(ending)
                said = run.communicate(timeout=600)[1]
            assert run.returncode == status, said
            lab.wait()
        assert "Removing what an earlier run left" in said

    def test_without_a_power_cycle_the_run_stops_at_once(self, lab, driver, patched):
        variants = (f"{patched},{HANGING}", f"{patched},{HANGING} a.b=1")
        done = driver(*on(lab, *variants), "--boot-timeout", 20, status=3)
        assert "Give --power-cycle" in done.stderr and len(driver.boots("out")) == 1
        subprocess.run(lab.power_cycle, shell=True, check=True)
        lab.wait()
        driver(*on(lab, f"{patched},{PANICKING}", out="next"), status=3)

    def test_a_claim_is_waited_for_until_it_lapses(self, lab, monkeypatch):
        monkeypatch.setattr(claim, "_RETRY_SECONDS", 1)
        connection = Connection(address.parse("ssh://lab"), str(lab.config))
        first, second, said = claim.Claim(connection), claim.Claim(connection), []
        monkeypatch.setattr(claim, "say", said.append)
        assert not first.take()
        rival = threading.Thread(target=second.take, daemon=True)
        rival.start()
        until(lambda: said, 600)
        assert "Waiting for a run on" in said[0] and rival.is_alive()
        first.run("go silent", "", away=-claim.LEASE_SECONDS)
        rival.join(120)
        with pytest.raises(Failed, match="another run has taken it over"):
            first.run("go on", "")
        second.run("leave", "rm -r $home")

    def test_refusals_and_a_dry_run_change_nothing(self, lab, driver, tmp_path):
        assert "cannot act as root" in driver.refusal(*on(lab, "debian:6.12", user="visitor"))
        stranger = tmp_path / "config"
        stranger.write_text(lab.config.read_text().replace("HostKeyAlias lab", "HostKeyAlias new"))
        line = driver.refusal(*on(lab, "debian:6.12"), "--ssh-config", stranger)
        assert "Host key verification failed" in line
        assert "on ssh://root@lab" in driver(*on(lab, "debian:6.12"), "--dry-run").stdout
