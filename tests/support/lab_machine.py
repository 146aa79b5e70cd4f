"""A lab machine: Debian on a disk image under QEMU, with real GRUB, and sshd on a loopback port.

The image is made without loop devices. GRUB is installed by the guest itself, on its first boot.
"""

import hashlib
import os
import shlex
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kerndrift.host import cache
from kerndrift.host.paths import binary, cache_dir
from kerndrift.kernels import store
from kerndrift.kernels.mirror import apt
from support.tool import ROOT

SETUP = ROOT / "run.sh"
HOME = cache_dir() / "lab-machine"
PACKAGES = "busybox,kmod,initramfs-tools,zstd,openssh-server,sudo,mount,kexec-tools,grub2-common"
PACKAGES += ",grub-pc-bin,e2fsprogs"
FIRST_SECTOR, SECTORS = 2048, 8 << 20

FILES = {
    "etc/inittab": """\
::sysinit:/etc/rc
::respawn:/usr/sbin/sshd -D -e
::shutdown:/bin/mount -o remount,ro /
""",
    # The network's driver is in no initramfs, so only a kernel that finds its modules answers.
    "etc/rc": """\
#!/bin/sh
mount -o remount,rw /
mkdir -p /run/sshd
modprobe virtio_net
busybox ip link set lo up
busybox ip link set eth0 up
busybox ip address add 10.0.2.15/24 dev eth0
""",
    "etc/fstab": "/dev/vda1 / ext4 defaults 0 0\n",
    "etc/machine-id": "1ab0" * 8 + "\n",
    "etc/default/grub": """\
GRUB_DEFAULT=0
GRUB_TIMEOUT=0
GRUB_TERMINAL=console
GRUB_CMDLINE_LINUX="console=ttyS0 quiet"
""",
    "etc/initramfs-tools/conf.d/quick": "MODULES=list\nCOMPRESS=zstd\nCOMPRESSLEVEL=1\nBUSYBOX=n\n",
    "etc/initramfs-tools/conf.d/resume": "RESUME=none\n",
    "etc/initramfs-tools/modules": "virtio_pci\nvirtio_blk\next4\ncrc32c\n",
    "etc/ssh/sshd_config": """\
HostKey /etc/ssh/lab_key
AuthorizedKeysFile /etc/ssh/lab_user.pub
KexAlgorithms curve25519-sha256
PasswordAuthentication no
""",
    "etc/sudoers.d/tester": "Defaults !fqdn\ntester ALL=(ALL) NOPASSWD: ALL\n",
    "first-boot": """\
#!/bin/sh -ex
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
ln -sf /bin/busybox /sbin/init
ln -sf /bin/busybox /sbin/reboot
chmod 600 /etc/ssh/lab_key
chmod 440 /etc/sudoers.d/tester
useradd -p '*' -d / tester
useradd -p '*' -d / visitor
grub-install --target=i386-pc --locales= --fonts= --themes= /dev/vda
grub-mkconfig -o /boot/grub/grub.cfg
sync
echo "The machine is" ready
mount -o remount,ro /
reboot -f
""",
}


def _run(*command, **options):
    subprocess.run([*map(str, command)], check=True, timeout=1800, **options)


def _named(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def root_archive():
    path = HOME / f"root-{_named(PACKAGES)}.tar"
    if not path.exists():
        mirror = os.environ.get("KERNDRIFT_MIRROR") or apt._system_mirror()[0]
        with cache.scratch() as work:
            options = ("--quiet", "--variant=essential", f"--include={PACKAGES}")
            _run("mmdebstrap", *options, "bookworm", work / path.name, mirror)
            cache.publish([work / path.name], HOME)
    return path


def _qemu(disk, console, *options):
    return [
        *(binary("kerndrift-tether"), os.getpid(), "qemu-system-x86_64", "-nodefaults"),
        *("-display", "none", "-accel", "tcg", "-cpu", "qemu64,+rdrand,+rdtscp", "-m", 1024),
        *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe", "-no-reboot"),
        *("-chardev", f"file,id=console,append=on,path={console}", "-serial", "chardev:console"),
        *options,
    ]


def image(kernel):
    """Return a folder with the disk of a machine whose own kernel is this one, and its keys."""
    folder = HOME / f"machine-{_named(PACKAGES, FILES, kernel.sha256)}"
    if (folder / "disk").exists():
        return folder
    with cache.scratch() as work:
        root, disk, release = work / "root", work / "disk", kernel.release
        modules = root / "usr/lib/modules" / release
        modules.mkdir(parents=True)
        _run("tar", "-xpf", root_archive(), "-C", root, "--no-same-owner", "--exclude=./dev/*")
        _run("tar", "-xf", store.modules(kernel), "-C", modules, "--no-same-owner")
        for key in ("host", "user"):
            _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", work / key)
        for name, text in FILES.items():
            (root / name).write_text(text)
            (root / name).chmod(0o755 if text.startswith("#!") else 0o644)
        for name, data in {
            "etc/ssh/lab_key": (work / "host").read_bytes(),
            "etc/ssh/lab_user.pub": (work / "user.pub").read_bytes(),
            f"boot/vmlinuz-{release}": store.image(kernel).read_bytes(),
            f"boot/config-{release}": store.kconfig(kernel).encode(),
        }.items():
            (root / name).write_bytes(data)
        initrd = f"boot/initrd.img-{release}"
        inside = f"depmod {release} && mkinitramfs -o /{initrd} {release}"
        script = 'mount --rbind /dev "$1/dev" && PATH=/usr/sbin:/usr/bin chroot "$1" sh -c "$2"'
        _run("unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", root, inside)
        with disk.open("wb") as stream:
            partition = struct.pack("<B3xB3xII", 0x80, 0x83, FIRST_SECTOR, SECTORS)
            stream.write((bytes(446) + partition).ljust(510, b"\0") + b"\x55\xaa")
            stream.truncate((FIRST_SECTOR + SECTORS) * 512)
        # In a user namespace, our files are root's.
        _run(
            *("unshare", "--map-root-user", "/usr/sbin/mke2fs", "-q", "-t", "ext4", "-d", root),
            *("-E", f"offset={FIRST_SECTOR * 512}", disk, f"{SECTORS // 2}k"),
        )
        first = "root=/dev/vda1 rw init=/first-boot console=ttyS0 panic=-1"
        direct = ("-kernel", store.image(kernel), "-initrd", root / initrd)
        _run(*_qemu(disk, work / "console", *direct, "-append", first))
        console = (work / "console").read_text(errors="replace")
        assert "The machine is ready" in console, console[-4000:]
        cache.publish([work / name for name in ("host.pub", "user", "disk")], folder)
    return folder


@dataclass
class LabMachine:
    folder: Path
    port: int

    @property
    def config(self):
        return self.folder / "ssh_config"

    @property
    def power_cycle(self):
        """A command that presses the reset button."""
        press = (
            "import socket, sys, time; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); "
            "s.sendall(b'system_reset\\n'); time.sleep(1)"
        )
        return shlex.join([sys.executable, "-c", press, str(self.folder / "monitor")])

    def console(self):
        return (self.folder / "console").read_text(errors="replace")

    def run(self, script):
        command = ["ssh", "-F", self.config, "-oBatchMode=yes", "-oConnectTimeout=60", "lab"]
        return subprocess.run(
            [*command, script], check=True, capture_output=True, text=True, timeout=300
        ).stdout

    def wait(self):
        deadline = time.monotonic() + 900
        while True:
            try:
                return self.run("true")
            except subprocess.CalledProcessError as error:
                assert time.monotonic() < deadline, error.stderr + self.console()[-4000:]
                time.sleep(1)

    def state(self):
        """Return which kernel runs, the name and size of every file, and GRUB's settings."""
        return self.run(
            "cat /proc/version /proc/cmdline /sys/kernel/kexec_loaded; "
            "find / -xdev -name wtmp -o -type f -printf '%p %s\\n' -o -print | sort; "
            "cat /boot/grub/grubenv /boot/grub/*.cfg; find /lib/modules -type f | xargs cksum"
        ).splitlines()


@contextmanager
def running(image_folder, folder):
    """Start the machine, which is `lab` in its SSH config. Its disk is thrown away afterwards."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        machine = LabMachine(folder, probe.getsockname()[1])
    (folder / "known_hosts").write_text("lab " + (image_folder / "host.pub").read_text())
    machine.config.write_text(
        f"Host lab\nHostName 127.0.0.1\nPort {machine.port}\nUser root\nHostKeyAlias lab\n"
        f'IdentityFile "{image_folder / "user"}"\nIdentitiesOnly yes\nIdentityAgent none\n'
        f'UserKnownHostsFile "{folder / "known_hosts"}"\nStrictHostKeyChecking yes\n'
    )
    network = f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{machine.port}-:22"
    monitor = f"unix:{folder / 'monitor'},server=on,wait=off"
    _run("cp", "--sparse=always", image_folder / "disk", folder / "disk")
    command = _qemu(folder / "disk", folder / "console", "-nic", network, "-monitor", monitor)
    done = threading.Event()

    # Each restart gets a new QEMU. One that still holds the last kernel's translated code can take
    # hours over GRUB's copying the next kernel on top of it.
    def keep_powered():
        while not done.is_set():
            with subprocess.Popen([*map(str, command)]) as qemu:
                while not done.wait(0.2) and qemu.poll() is None:
                    pass
                qemu.terminate()

    power = threading.Thread(target=keep_powered)
    (folder / "console").touch()
    power.start()
    try:
        machine.wait()
        yield machine
    finally:
        done.set()
        power.join()
        (folder / "disk").unlink()
