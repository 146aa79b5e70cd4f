"""Target ssh://HOST. The slow tests reboot a Debian machine under QEMU; the others need none."""

import io
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tarfile
import threading
import time

import pytest
from msgspec import structs

import lab_machine
from conftest import PYTHONPATH, Tool
from git_history import History
from kerndrift.kernels import Machine, Options, sources, store
from kerndrift.kernels.sources import debian, debian_source
from kerndrift.targets.lab import address, claim, localconfig, oneshot, survey
from kerndrift.targets.lab.connection import Connection, Failed
from kerndrift.targets.lab.watchdog import Running
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats import kconfig
from kernel_files import bzimage, write

SOUND = survey.Survey(
    arch="x86_64",
    cmdline="BOOT_IMAGE=/vmlinuz root=UUID=1 ro panic=0 init=/bin/own -- single",
    initramfs_tool="/usr/sbin/mkinitramfs",
    kexec="/usr/sbin/kexec",
    kexec_loaded="0",
    grub="grub",
    grub_filesystem="ext2",
)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("lab", "-- lab"),
        ("me@lab.example.org:2222", "-l me -p 2222 -- lab.example.org"),
        ("[::1]:22", "-p 22 -- ::1"),
    ],
)
def test_a_name_becomes_arguments(name, arguments):
    assert address.parse(f"ssh://{name}").arguments() == arguments.split()


@pytest.mark.parametrize(
    "name", ["", "-v", "-v@lab", "me@-v", "a b", "a;b", "a:0", "a:70000", "a/"]
)
def test_a_bad_name_is_refused(name):
    with pytest.raises(InputError, match="names no machine"):
        address.parse(f"ssh://{name}")


def test_host_keys_are_left_to_the_users_config():
    line = " ".join(Connection(address.parse("ssh://lab")).command("true"))
    assert "BatchMode=yes" in line and not re.search("HostKey|KnownHosts", line)


@pytest.mark.parametrize(
    ("facts", "asked", "expected"),
    [
        ({}, "auto", "^grub$"),
        ({}, "kexec", "^kexec$"),
        ({"grub_layers": "lvm"}, "auto", "^kexec$"),
        ({"grub_layers": "lvm"}, "grub", "cannot write its environment on lvm.*method kexec"),
        ({"grub_layers": "diskfilter mdraid1x"}, "grub", "cannot write its environment"),
        ({"grub_filesystem": "btrfs"}, "grub", "cannot write its environment on btrfs"),
        ({"grub_filesystem": ""}, "grub", "unknown file system"),
        ({"grub_lacks": "custom.cfg"}, "grub", "does not use custom.cfg"),
        ({"grub_pending": "rescue"}, "grub", "already set to 'rescue'"),
        ({"lockdown": "integrity"}, "kexec", "locked down.*method grub"),
        ({"grub": "", "kexec": ""}, "auto", "no grub-reboot.*nor by kexec: it lacks kexec-tools"),
        ({"secure_boot": "1"}, "auto", "Secure Boot"),
        ({"arch": "aarch64"}, "auto", "is aarch64"),
        ({"initramfs_tool": ""}, "auto", "lacks mkinitramfs or dracut"),
    ],
)
def test_the_method_is_chosen_or_the_machine_refused(facts, asked, expected):
    try:
        answer = survey.boot_method(structs.replace(SOUND, **facts), asked, "lab")
    except InputError as error:
        answer = str(error)
    assert re.search(expected, answer)


def test_our_parameters_come_last_and_survive_grubs_quoting():
    line = oneshot.command_line(SOUND, """panic=0 a="b c" d=$e;'f""", "t")
    ours = "init=/kerndrift.lab/init panic=5 kerndrift.boot=t"
    assert line == f"""root=UUID=1 ro panic=0 a="b c" d=$e;'f {ours} -- single"""
    assert shlex.split(oneshot.for_grub(line))[3:5] == ["a=b c", "d=$e;'f"]


def test_only_the_very_boot_that_was_asked_for_passes():
    running = Running("id", "6.1.0", "00abcdef00", 'ro "a=b c" kerndrift.boot=1')
    assert not running.differs("6.1.0", "abcdef", 'a="b c" kerndrift.boot=1')
    assert "another build" in running.differs("6.1.0", "123456", "kerndrift.boot=1")
    assert "not 6.2.0" in running.differs("6.2.0", "abcdef", "kerndrift.boot=1")
    assert "kerndrift.boot=2" in running.differs("6.1.0", "abcdef", "kerndrift.boot=2")
    assert "its own kernel" in Running("id", "6.1.0", "abcdef", "ro").differs("6.1.0", "abcdef", "")


def test_a_machines_config_loses_its_keys_and_debug_information():
    own = 'CONFIG_EXT4_FS=m\nCONFIG_DEBUG_INFO_BTF=y\nCONFIG_MODULE_SIG_KEY="/their.pem"\n'
    options = kconfig.parse(localconfig.build_config(own))
    assert (options["CONFIG_EXT4_FS"], options["CONFIG_MODULE_SIG_KEY"]) == ("m", '""')
    assert "CONFIG_DEBUG_INFO_BTF" not in options


def test_only_modules_are_stored_and_none_outside_their_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    write(tmp_path, {"file": b"code", "image": bzimage()})
    names = ["kernel/a.ko.xz", "modules.order", "../b.ko", "kernel/../../c.ko", "/d.ko", "vmlinuz"]
    kernel = store.add(tmp_path / "image")
    store.add_modules(kernel, dict.fromkeys(names, tmp_path / "file"))
    with tarfile.open(fileobj=io.BytesIO(store.modules(kernel).read_bytes())) as tar:
        assert tar.getnames() == names[:2]


def test_a_holder_is_known_dead_only_on_this_host():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        name = claim.process_name(child.pid)
        assert not claim.known_dead(name)
    assert claim.known_dead(name) and not claim.known_dead(f"elsewhere{name}")


@pytest.mark.parametrize("identity", ["boot_id", "machine-id"])
def test_the_drivers_own_machine_is_refused_at_the_first_word(tmp_path, monkeypatch, identity):
    """The stand-in for ssh runs nothing: it notes each call, and answers as this machine would."""
    write(tmp_path, {"boot_id": b"ours\n", "machine-id": b"ours\n"})
    names = ("boot_id", "machine-id")
    monkeypatch.setattr(survey, "_IDENTITIES", {name: str(tmp_path / name) for name in names})
    answer = " ".join("ours" if name == identity else "theirs" for name in names)
    script = f"#!/bin/sh\necho called >>{tmp_path}/calls\nprintf '%s\\n' kerndrift {answer}\n"
    write(tmp_path, {"ssh": script.encode()})
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(InputError, match=f"has the {identity} of the machine that kerndrift runs"):
        survey.take(Connection(address.parse("ssh://lab")))
    assert (tmp_path / "calls").read_text() == "called\n"


def test_a_failed_connection_is_one_line(kerndrift):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        target = f"ssh://127.0.0.1:{closed.getsockname()[1]}"
        arguments = ("--kernel", "debian:6.12", "--target", target, "--ssh-config", os.devnull)
        line = kerndrift.refusal("run", *arguments)
    assert re.search("cannot reach 127.0.0.1: .*Connection refused", line)


GREETING = "virtio_net: built from git"
DRIVER_INIT = "static __init int virtio_net_driver_init(void)\n{\n\tint ret;\n"
# Stuck in the initramfs, before the timer that would bring it back has started.
HANGING = "append=rootdelay=100000"
PANICKING = "append=rdinit=/none root=/dev/none"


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
def patched(linux):
    """A kernel of the same release as the machine's own, which differs only in a module."""
    name = "drivers/net/virtio_net.c"
    text = linux.read("main", name).replace(
        DRIVER_INIT, f'{DRIVER_INIT}\tpr_info("{GREETING}\\n");'
    )
    return f"git:{linux.path}@{linux.commit(['main'], 'virtio_net: say hello', {name: text})}"


@pytest.fixture(scope="module")
def machine(own, tmp_path_factory):
    with lab_machine.running(lab_machine.image(own), tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture
def lab(machine):
    """The machine, which each test must leave on its own kernel and with nothing left over."""
    before = machine.state()
    yield machine
    assert machine.state() == before


@pytest.fixture
def driver(tmp_path):
    """kerndrift with the user's own cache, since a cold build takes many minutes."""
    return Tool(tmp_path, os.environ | {"PYTHONPATH": PYTHONPATH})


def on(lab, *variants, user="root", out="out"):
    where = ("--target", f"ssh://{user}@lab", "--ssh-config", lab.config, "--out", out)
    listed = [word for variant in variants for word in ("--variant", variant)]
    return ("run", *where, *listed, "--bench", "getpid", "--boots", 1)


def boots_by_variant(driver, out="out"):
    return {boot["request"]["variant"]["name"]: boot for boot in driver.boots(out)}


def until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.slow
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
                    )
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
        assert not first.take(said.append)
        rival = threading.Thread(target=second.take, args=[said.append], daemon=True)
        rival.start()
        until(lambda: said)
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
