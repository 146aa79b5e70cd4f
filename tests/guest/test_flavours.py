"""Each flavour of Debian's kernels boots, and the plain boot stands in for a failed fast one."""

import shutil

from support.counting import counted

# It stands for a kernel that needs an APIC, and panics without one.
NEEDS_THE_PLAIN_BOOT = """#!/bin/sh
for word; do
    shift
    case $word in *nolapic*) word="$word rdinit=/absent";; esac
    set -- "$@" "$word"
done
exec {qemu} "$@"
"""


def test_the_plain_boot_is_tried_before_the_kernel_is_blamed(faulty, kernels):
    qemu = faulty.folder / "qemu"
    qemu.write_text(NEEDS_THE_PLAIN_BOOT.format(qemu=shutil.which("qemu-system-x86_64")))
    qemu.chmod(0o755)
    fast, _ = counted(faulty, kernels[0], "fast")
    plain, _ = counted(faulty, kernels[0], "plain", KERNDRIFT_QEMU=str(qemu))
    assert not fast.slow_boot and "Kernel panic" in plain.slow_boot
    assert "nolapic" not in plain.environment.cmdline
    for name in ("getpid", "small-read", "test-known"):
        one, other = (boot.result(name).metrics["instructions"] for boot in (fast, plain))
        assert one.value == other.value
