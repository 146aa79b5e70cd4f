"""What a lab machine is, learnt without changing it, and whether it may be rebooted."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from kerndrift import x86
from kerndrift_analysis.base.errors import InputError

from .connection import ENTRY, Connection, Failed, NoAnswer, scripts

_IDENTITIES = {"boot_id": "/proc/sys/kernel/random/boot_id", "machine-id": "/etc/machine-id"}
_IDENTIFY = 'echo kerndrift; for file; do echo "$(cat "$file" 2>/dev/null)"; done'


class Survey(Struct, frozen=True, kw_only=True):
    """The machine under its own kernel. What it did not say is empty."""

    arch: str = ""
    release: str = ""
    cmdline: str = ""
    modules: str = ""
    lacking: str = ""
    initramfs_tool: str = ""
    secure_boot: str = ""
    lockdown: str = ""
    kexec: str = ""
    kexec_loaded: str = ""
    kexec_disabled: str = ""
    grub: str = ""
    """What the names of GRUB's folder and tools start with: `grub` or `grub2`."""
    grub_filesystem: str = ""
    grub_layers: str = ""
    grub_lacks: str = ""
    grub_pending: str = ""
    kconfig: str = ""
    text: str = ""
    """All of the above, as the machine put it."""


def require_another_machine(connection: Connection) -> None:
    """This comes before all else, and reads two files without privileges."""
    said = connection.run("read its identity", _IDENTIFY, *_IDENTITIES.values(), root=False)
    greeting, *theirs = said.splitlines() or [""]
    if greeting != "kerndrift" or len(theirs) != len(_IDENTITIES):
        raise InputError(
            f"the login on {connection.host} prints {greeting[:40]!r}, which would mix with the "
            "results. Keep its shell's start-up files silent when there is no terminal."
        )
    for (name, path), their in zip(_IDENTITIES.items(), theirs, strict=True):
        with suppress(OSError):
            if their and their == Path(path).read_text().strip():
                clone = ", or give a clone its own /etc/machine-id" * (name == "machine-id")
                raise InputError(
                    f"{connection.host} has the {name} of the machine that kerndrift runs on, "
                    f"which it will not reboot. Run kerndrift on another{clone}."
                )


def take(connection: Connection) -> Survey:
    try:
        require_another_machine(connection)
        text = connection.run("look around", scripts("survey"))
    except NoAnswer as error:
        raise InputError(str(error)) from error
    except Failed as error:
        raise InputError(
            f"cannot act as root on {connection.host}: {error.cause}. Log in as root, or allow "
            "sudo without a password."
        ) from error
    head, _, kconfig = text.partition("\n\n")
    facts = dict(line.partition(" ")[::2] for line in head.splitlines())
    known = {key: facts[key] for key in facts.keys() & set(Survey.__struct_fields__)}
    return Survey(**known, kconfig=kconfig, text=text)


def _against_grub(survey: Survey) -> str:
    if not survey.grub:
        return "it has no grub-reboot, or no grub.cfg under /boot"
    if survey.grub_lacks:
        return f"its grub.cfg does not use {survey.grub_lacks.replace(' ', ' or ')}"
    # Where GRUB cannot clear next_entry, the kernel under test would become the default.
    if survey.grub_layers or survey.grub_filesystem not in ("ext2", "xfs", "fat"):
        place = survey.grub_layers or survey.grub_filesystem or "an unknown file system"
        return f"GRUB cannot write its environment on {place}, so the entry would stay the default"
    if survey.grub_pending not in ("", ENTRY):
        return f"its next boot is already set to '{survey.grub_pending}'"
    return ""


def _against_kexec(survey: Survey) -> str:
    if not survey.kexec:
        return "it lacks kexec-tools"
    if not survey.kexec_loaded or survey.kexec_disabled == "1":
        return "its kernel has kexec turned off"
    if survey.lockdown not in ("", "none"):
        return f"its kernel is locked down ({survey.lockdown})"
    return ""


def boot_method(survey: Survey, asked: str, host: str) -> str:
    """Return `grub` or `kexec`, or refuse the machine."""
    if survey.secure_boot == "1":
        raise InputError(
            f"{host} has Secure Boot on, which bars unsigned kernels and locks down the others. "
            "Turn it off in the firmware."
        )
    if survey.arch != x86.MACHINE:
        raise InputError(f"{host} is {survey.arch}, and the kernels are x86-64. Name another.")
    if lacking := survey.lacking or "mkinitramfs or dracut" * (not survey.initramfs_tool):
        raise InputError(f"{host} lacks {lacking}. Install that there.")
    # GRUB is first: after kexec, the CPU and devices are as the last kernel left them.
    against = {"grub": _against_grub(survey), "kexec": _against_kexec(survey)}
    usable = [method for method, reason in against.items() if not reason]
    if asked in usable or (asked == "auto" and usable):
        return usable[0] if asked == "auto" else asked
    reasons = ", nor ".join(f"by {m}: {why}" for m, why in against.items() if asked in (m, "auto"))
    remedy = f"Use --boot-method {usable[0]}." if usable else "Mend that, or name another machine."
    raise InputError(f"cannot boot {host} {reasons}. {remedy}")
