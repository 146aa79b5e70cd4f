"""Putting a kernel on a lab machine, and taking everything off again.

Modules never go into /lib/modules. They are mounted over their release's folder, for the making
of the initramfs and for the one boot, so the machine's own cannot be overwritten.
"""

from kerndrift.kernels import store
from kerndrift_analysis.formats.records import Kernel

from .claim import Claim
from .connection import HOME, scripts

_SECONDS = 1800
# A kernel whose config is unknown is given the one format that all can unpack.
_LEAST_KCONFIG = "CONFIG_RD_GZIP=y\n"

_UNPACK = 'tar -xzmf - -C "$1/modules"'
_LEAVE = "exec 9</; flock 9; rm -r $home; sync"


def folder(kernel: Kernel) -> str:
    return f"{HOME}/kernels/{kernel.sha256[:16]}"


def is_there(claim: Claim, kernel: Kernel) -> bool:
    return bool(claim.run("look for a kernel", '[ ! -e "$1/ready" ] || echo yes', folder(kernel)))


def copy(claim: Claim, kernel: Kernel) -> None:
    what, there = f"unpack {kernel.name}", folder(kernel)
    claim.run(what, scripts("copy"), there, data=store.image(kernel), seconds=_SECONDS)
    if modules := store.modules(kernel):
        claim.run(what, _UNPACK, there, data=modules, seconds=_SECONDS)


def make_initramfs(claim: Claim, kernel: Kernel, tool: str) -> None:
    config = (store.kconfig(kernel) or _LEAST_KCONFIG).encode()
    arguments = (folder(kernel), kernel.release, tool)
    claim.run("make an initramfs", scripts("initramfs"), *arguments, data=config, seconds=_SECONDS)


def remove_all(claim: Claim, and_claim: bool) -> None:
    script = scripts("remove") + _LEAVE * and_claim
    claim.run("remove kerndrift's files", script, str(_SECONDS), seconds=2 * _SECONDS)
