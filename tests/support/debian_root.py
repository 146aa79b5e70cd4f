"""A bare Debian system in a folder, which reaches the network the way that this machine does."""

import os
import shutil
import subprocess
from pathlib import Path

from kerndrift.kernels.mirror import apt
from support.tool import ROOT

_NETWORK = ("PIP_", "GOPROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "KERNDRIFT_MIRROR")
# Not chroot: the kernel refuses user namespaces inside one, and the tests make some.
_ENTER = """
mount --bind "$0" "$0" && cd "$0"
mount -t proc proc proc && mount --rbind /sys sys && mount --rbind /dev dev
pivot_root . mnt && umount -l /mnt && cd /kerndrift && "$@"
"""


def make(suite, root):
    """Install only apt and the packages that Debian requires."""
    assert os.geteuid() == 0, "a system is installed into a folder, so run this test as root"
    mirror = os.environ.get("KERNDRIFT_MIRROR") or apt._system_mirror()[0]
    settings = subprocess.check_output(["apt-config", "dump", "Acquire"], text=True).splitlines()
    own = [f"--aptopt={line}" for line in settings if "Proxy" in line or "::Check-" in line]
    command = ["mmdebstrap", "--quiet", "--variant=minbase", *own, suite, root, mirror]
    subprocess.run(command, check=True, timeout=1800)
    authorities = "usr/local/share/ca-certificates"
    if Path("/", authorities).is_dir():
        shutil.copytree(Path("/", authorities), root / authorities, dirs_exist_ok=True)
    # There is no init to start the daemons of packages.
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)


def copy_checkout(root):
    """Put in the work tree's files, without what was built or installed there."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (root / "kerndrift" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, root / "kerndrift" / name)


def run(root, *command, **options):
    """Run a command in the root's checkout. Whatever it starts ends with it."""
    env = {name: value for name, value in os.environ.items() if name.upper().startswith(_NETWORK)}
    env |= {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "LANG": "C.UTF-8"}
    alone = ["unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", _ENTER, root]
    return subprocess.run([*alone, *command], env=env, stdin=subprocess.DEVNULL, **options)
