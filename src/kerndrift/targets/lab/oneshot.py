"""Starting a kernel once, by kexec or a private GRUB entry, and undoing what that took."""

import re
import shlex

from kerndrift_analysis.formats.records import Kernel

from . import install
from .claim import Claim
from .connection import HOME
from .survey import ENTRY, TOKEN, Survey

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
# In the background, so that ssh can say that all went well. The mark tells any driver that this
# boot is as good as over.
_LEAVE = """
cat /proc/sys/kernel/random/boot_id >$home/leaving
sync
setsid sh -c 'sleep 1; %s' </dev/null >/dev/null 2>&1 8<&- &
"""
_KEXEC = (
    """
touch $home/kexec
set -- --load "$1/image" --initrd="$1/initramfs" --command-line="$2"
kexec --kexec-file-syscall "$@" || kexec "$@"
"""
    + _LEAVE
    % (
        "if [ -d /run/systemd/system ]; then systemctl kexec; "
        "else sync; mount -o remount,ro /; kexec --exec; fi || reboot"
    )
)
# GRUB may be unable to read the root, so the files go to /boot: in a folder, where update-grub
# does not look. custom.cfg is read after the other entries, so their numbers stay as they are.
_GRUB = f"""
grub=$3 files=/boot/{ENTRY}
custom=/boot/$grub/custom.cfg
had=$([ ! -e $custom ] || echo custom)$(! grep -q ^next_entry= /boot/$grub/grubenv || echo ,next)
echo $grub $had >$home/grub
sync
mkdir -p $files
chmod 700 $files || :
cp "$1/image" "$1/initramfs" $files
uuid=$($grub-probe --target=fs_uuid $files)
path=$($grub-mkrelpath $files)
cat >$files/entry <<END
menuentry {ENTRY} --id {ENTRY} --unrestricted {{
    insmod part_msdos
    insmod part_gpt
    insmod $($grub-probe --target=fs $files)
    insmod all_video
    search --no-floppy --fs-uuid --set=root $uuid
    if linux $path/image $2; then
        if initrd $path/initramfs; then boot; fi
    fi
    reboot
}}
END
$grub-script-check $files/entry
mv $files/entry /boot/$grub/{ENTRY}.cfg
if [ -s $custom ] && [ -n "$(tail -c 1 $custom)" ]; then echo >>$custom; fi
echo 'source $prefix/{ENTRY}.cfg' >>$custom
$grub-reboot {ENTRY} >&2
""" + (_LEAVE % "reboot")
_UNDO = f"""
if [ -s $home/grub ]; then
    read -r grub had <$home/grub
    block=/boot/$grub/grubenv custom=/boot/$grub/custom.cfg
    if grep -qx -e next_entry= -e next_entry={ENTRY} $block; then
        case $had in
        *next) $grub-editenv $block set next_entry= ;;
        *) $grub-editenv $block unset next_entry ;;
        esac
    fi
    if [ -f $custom ]; then
        sed -i --follow-symlinks '/^source .*{ENTRY}.cfg$/d' $custom
        case $had in custom*) ;; *) [ -s $custom ] || rm $custom ;; esac
    fi
    rm -rf /boot/$grub/{ENTRY}.cfg /boot/{ENTRY}
    sync
    rm $home/grub
fi
if [ -e $home/kexec ]; then
    if grep -qs 1 /sys/kernel/kexec_loaded; then kexec -s -u || kexec -u; fi
    rm $home/kexec
fi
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
    script, line = (_GRUB, for_grub(cmdline)) if method == "grub" else (_KEXEC, cmdline)
    arguments = (there, line, survey.grub)
    what = f"start {kernel.name} by {method}"
    claim.run(what, _STAGE + script, *arguments, data=init.encode(), seconds=300, away=3 * seconds)


def undo(claim: Claim) -> None:
    claim.run("remove the boot entry", _UNDO)


def reboot(claim: Claim, seconds: float) -> None:
    """Restart into the default entry."""
    # In a shell of its own: a kernel that cannot reach /boot must still be left.
    script = 'home=$home sh -euc "$1" || :' + _LEAVE % "reboot || reboot -f"
    claim.run("reboot", script, _UNDO, away=2 * seconds)
