"""Target ssh://HOST: what can be checked without a machine."""

import io
import os
import re
import shlex
import socket
import subprocess
import tarfile

import pytest
from msgspec import structs

from kerndrift.kernels import store
from kerndrift.targets.lab import address, claim, localconfig, oneshot, survey
from kerndrift.targets.lab.connection import Connection
from kerndrift.targets.lab.watchdog import Running
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats import kconfig
from support.kernel_files import bzimage, write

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
