"""Starting a kernel once, by kexec or a private GRUB entry, and undoing what that took."""

import re
import shlex

from kerndrift_analysis.formats.records import Kernel

from . import install
from .claim import Claim
from .connection import HOME, TOKEN, scripts
from .survey import Survey

_PANIC_SECONDS = 5
# dracut would wait in a shell for a root that it cannot find. initramfs-tools goes by panic=.
_NO_SHELL = "rd.shell=0 rd.emergency=reboot"
_ONLY_FOR_ITS_OWN = ("BOOT_IMAGE", "initrd", "init", "panic", TOKEN)

# The first process. Its timer brings back a kernel that is alive but cannot be reached.
_INIT = """\
#!/bin/sh
PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -n --bind {modules} {mount_point} && mount -n -o remount,bind,ro {mount_point}
(sleep {seconds}; [ -e {home}/arrived ] || {{ sync; reboot -f; }}) </dev/null >/dev/null 2>&1 &
exec {init} "$@"
"""
_STAGE = """
rm -f $home/arrived
cat >$home/init
chmod 755 $home/init
"""


def words(cmdline: str) -> list[str]:
    """Split as the kernel does, and drop the quotes, which GRUB moves about."""
    return [word.replace('"', "") for word in _quoted_words(cmdline)]


def _quoted_words(cmdline: str) -> list[str]:
    return re.findall(r'(?:[^\s"]|"[^"]*"?)+', cmdline)


def command_line(survey: Survey, parameters: str, token: str) -> str:
    """Return the machine's own parameters, which find its root, then the variant's, then ours."""
    own = _quoted_words(survey.cmdline)
    cut = own.index("--") if "--" in own else len(own)
    kept = [word for word in own[:cut] if word.partition("=")[0] not in _ONLY_FOR_ITS_OWN]
    ours = [_NO_SHELL] * survey.initramfs_tool.endswith("dracut")
    ours += [f"init={HOME}/init", f"panic={_PANIC_SECONDS}", f"{TOKEN}={token}"]
    return " ".join([*kept, *_quoted_words(parameters), *ours, *own[cut:]])


def for_grub(cmdline: str) -> str:
    return " ".join("'" + word.replace("'", r"'\''") + "'" for word in words(cmdline))


def start(
    claim: Claim, survey: Survey, method: str, kernel: Kernel, cmdline: str, seconds: float
) -> None:
    """Send the machine on its way into the kernel, which has `seconds` to answer."""
    there = install.folder(kernel)
    inits = [word[5:] for word in words(survey.cmdline) if word.startswith("init=")]
    init = _INIT.format(
        modules=f"{there}/modules",
        mount_point=shlex.quote(f"/lib/modules/{kernel.release}"),
        seconds=int(seconds),
        home=HOME,
        init=shlex.quote(inits[-1] if inits else "/sbin/init"),
    )
    script, line = (
        (scripts("leave", "grub"), for_grub(cmdline))
        if method == "grub"
        else (scripts("leave", "kexec"), cmdline)
    )
    arguments = (there, line, survey.grub)
    what = f"start {kernel.name} by {method}"
    claim.run(what, _STAGE + script, *arguments, data=init.encode(), seconds=300, away=3 * seconds)


def undo(claim: Claim) -> None:
    claim.run("remove the boot entry", scripts("undo"))


def reboot(claim: Claim, seconds: float) -> None:
    """Restart into the default entry."""
    # In a shell of its own: a kernel that cannot reach /boot must still be left.
    script = scripts("leave") + 'home=$home entry=$entry sh -euc "$1" || :; leave "$2"'
    claim.run("reboot", script, scripts("undo"), "reboot || reboot -f", away=2 * seconds)
