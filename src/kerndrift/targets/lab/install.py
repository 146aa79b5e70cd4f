"""Putting a kernel on a lab machine, and taking everything off again.

Modules never go into /lib/modules. They are mounted over their release's folder, for the making
of the initramfs and for the one boot, so the machine's own cannot be overwritten.
"""

from kerndrift.kernels import store
from kerndrift_analysis.formats.records import Kernel

from .claim import Claim
from .connection import HOME

_SECONDS = 1800
_SPARE_KILOBYTES = 2 << 20
# A kernel whose config is unknown is given the one format that all can unpack.
_LEAST_KCONFIG = "CONFIG_RD_GZIP=y\n"

_PREPARE = f"""
mkdir -p $home/kernels
set -- "$1" $(df -Pk $home | tail -n 1)
[ "$5" -ge {_SPARE_KILOBYTES} ] || rm -rf $home/kernels/*
rm -rf "$1"
mkdir -p "$1/boot" "$1/modules"
cat >"$1/image"
"""
_UNPACK = 'tar -xzmf - -C "$1/modules"'
_INITRAMFS = """
cat >"$1/boot/config-$2"
if [ ! -d "/lib/modules/$2" ]; then
    echo "$2" >>$home/mount-points
    sync
    mkdir -p "/lib/modules/$2"
fi
mkdir -p $home/tmp
TMPDIR=$home/tmp unshare --mount sh -euc '
    mount --bind "$1/modules" "/lib/modules/$2"
    depmod "$2"
    case $3 in
    *dracut) "$3" --force --tmpdir "$TMPDIR" "$1/initramfs" "$2" ;;
    # It looks in /boot for what the kernel can decompress.
    *) mount --bind "$1/boot" /boot; "$3" -o "$1/initramfs" "$2" ;;
    esac' kerndrift "$@" >&2
touch "$1/ready"
"""
# rmdir, because a package may have put modules there since.
_REMOVE = f"""
flock -w {_SECONDS} 8
if [ -f $home/mount-points ]; then
    while read -r release; do rmdir "/lib/modules/$release" || :; done <$home/mount-points
fi
find $home -mindepth 1 -maxdepth 1 ! -name claim ! -name until \
    -exec rm -rf --one-file-system {{}} +
"""
_LEAVE = "exec 9</; flock 9; rm -r $home; sync"


def folder(kernel: Kernel) -> str:
    return f"{HOME}/kernels/{kernel.sha256[:16]}"


def is_there(claim: Claim, kernel: Kernel) -> bool:
    return bool(claim.run("look for a kernel", '[ ! -e "$1/ready" ] || echo yes', folder(kernel)))


def copy(claim: Claim, kernel: Kernel) -> None:
    what, there = f"unpack {kernel.name}", folder(kernel)
    claim.run(what, _PREPARE, there, data=store.image(kernel), seconds=_SECONDS)
    if modules := store.modules(kernel):
        claim.run(what, _UNPACK, there, data=modules, seconds=_SECONDS)


def make_initramfs(claim: Claim, kernel: Kernel, tool: str) -> None:
    config = (store.kconfig(kernel) or _LEAST_KCONFIG).encode()
    arguments = (folder(kernel), kernel.release, tool)
    claim.run("make an initramfs", _INITRAMFS, *arguments, data=config, seconds=_SECONDS)


def remove_all(claim: Claim, and_claim: bool) -> None:
    claim.run("remove kerndrift's files", _REMOVE + _LEAVE * and_claim, seconds=2 * _SECONDS)
