"""What audit looks at: kernels, Kconfig files, folders of them, or the running system."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kerndrift_analysis.audit.audit import Audit, Subject, audit, described
from kerndrift_analysis.base import inputs
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats import kconfig

from .. import x86
from ..kernels import Options, archives, sources, store
from ..run.variants import RUNNING, name_of
from ..spec import causes, configs, limits
from ..spec.configs import Change
from ..targets.local import this_machine

_HEAD = 1 << 16
_SETTING = re.compile(rb"^(CONFIG_\w+=|# CONFIG_\w+ is not set)", re.MULTILINE)


def of(names: Sequence[str], options: Options) -> Audit:
    # A mistyped config is refused before anything is downloaded.
    _require_few(len(names), "the command")
    wanted = [configs.split_variant(text) for text in names]
    found = {}
    for subject in (s for name, change in wanted for s in _subjects(name, change, options)):
        found[subject.name] = _slimmed(subject)
        _require_few(len(found), "the command")
    return audit(list(found.values()), causes.known())


def _require_few(count: int, whose: str) -> None:
    limits.require(count, limits.VARIANTS, whose, "kernels to audit", "Name fewer")


def _slimmed(subject: Subject) -> Subject:
    """Keep only the options that matter: all of a distribution's take megabytes."""
    if not (options := subject.system.options):
        return subject
    kept = {name: options[name] for name in causes.known().options() & options.keys()}
    return replace(subject, system=replace(subject.system, options=kept))


def _subjects(name: str, change: Change, options: Options) -> Iterator[Subject]:
    if name == RUNNING:
        if change:
            raise InputError(
                f"{RUNNING} is audited as it was booted, so it takes no config. To see what "
                f"{change[0].name} would change, name its kernel or its Kconfig file."
            )
        yield running_system(options)
    elif files := _kconfig_files(name, options):
        for path in files:
            label = os.fsencode(path).decode(errors="replace")  # JSON cannot hold every file name.
            yield _changed(described(label, kconfig.read(path), file_name=path.name), change)
    else:
        if compiled := sources.builds(name):
            options.say(f"{name} is compiled to learn its Kconfig, unless that build is cached.")
            options = replace(options, configs=tuple(c for c in change if c.needs_build()))
        for kernel in sources.resolve(name, options):
            if kernel.failure:
                subject = replace(described(kernel.name, None), notes=(kernel.failure,))
            else:
                subject = described(kernel.name, store.kconfig(kernel), kernel.release)
            yield _changed(subject, change, compiled)


def _changed(subject: Subject, change: Change, compiled: bool = False) -> Subject:
    """Return the variant that these configs make of a kernel."""
    system, notes = subject.system, list(subject.notes)
    for config in change:
        if config.needs_build() and not compiled:
            notes.append(f"{config.name} needs a build; only the options that it sets are counted")
            if config.base:
                base = described(config.base, kconfig.read(Path(config.base))).system
                notes += [f"{config.base} is {kconfig.INCOMPLETE}"] * base.incomplete
                system = replace(
                    system, options=base.options, partial=base.partial, incomplete=base.incomplete
                )
            written = "\n".join(f"{option}={value}" for option, value in config.kconfig.items())
            system = replace(
                system,
                options={**(system.options or {}), **kconfig.by_current_name(written)},
                partial=system.partial or system.options is None,
            )
        system = replace(
            system,
            cmdline=f"{system.cmdline} {config.cmdline}",
            files={**system.files, **config.knobs},
        )
    return replace(
        subject,
        name=name_of(subject.name, change),
        system=system,
        configs=tuple(config.name for config in change),
        notes=tuple(notes),
    )


def _head(path: Path) -> bytes | None:
    """Return the start of a text file, unpacked. None stands for any other file."""
    try:
        if archives.is_package(path):
            return None
        with path.open("rb") as stream:
            # bzip2 gives nothing before the end of its first block.
            head = inputs.start(stream.read(inputs.MIB), _HEAD)
    except (OSError, inputs.Unreadable):
        head = b"\0"
    return None if b"\0" in head else head.removeprefix(b"\xef\xbb\xbf")


def _kconfig_files(name: str, options: Options) -> list[Path]:
    """Return the Kconfig files that `name` stands for, or none if it is a kernel's name."""
    # Path's methods can raise, and why a kernel cannot be read is for its source to say.
    typed = os.path.expanduser(name)  # noqa: PTH111
    if not os.path.exists(typed):  # noqa: PTH110
        return []
    path = Path(typed)
    if path.is_dir():
        return _in_folder(path, options)
    # A pipe can be read only once, and cannot be a kernel.
    if not path.is_file() or _head(path) is not None:
        return [path]
    # Whoever names a damaged config.gz should not be told that it is no kernel.
    return [path] if re.search(r"^config|config(\.(gz|xz|bz2|zst))?$", path.name) else []


def _in_folder(folder: Path, options: Options) -> list[Path]:
    with inputs.reading(folder, "Name another"):
        files = sorted(path for path in folder.iterdir() if path.is_file())
        if folder / "vmlinux" in files or (folder / x86.IMAGE).is_file():
            return []
    if folder / ".config" in files and folder / "Makefile" in files:
        return [folder / ".config"]
    found = []
    for path in files:
        if _SETTING.search(_head(path) or b""):
            found.append(path)
            _require_few(len(found), f"the folder {folder}")
        elif path.name.startswith("config"):
            options.say(f"Warning: {path} is left out, since it cannot be read as a Kconfig file.")
    if not found and not any(path.suffix in (".deb", ".rpm") for path in files):
        raise InputError(
            f"the folder {folder} holds no Kconfig file, built kernel or package. Name one that "
            "does, or run make defconfig there if it is a kernel tree."
        )
    return found


def _text(path: str) -> str:
    """Return what the file holds, or all files of a pattern if they agree."""
    try:
        texts = {file.read_text("utf-8", "replace").strip() for file in Path("/").glob(path[1:])}
        return texts.pop() if len(texts) == 1 else ""
    except OSError:  # Absent, or for root's eyes only. The rules then say "unknown".
        return ""


def running_system(options: Options) -> Subject:
    release, text = os.uname().release, None
    for path in ("/proc/config.gz", f"/boot/config-{release}", f"/lib/modules/{release}/config"):
        if text is None and os.access(path, os.R_OK):
            try:
                text = kconfig.read(Path(path))
            except InputError as error:
                options.say(f"Warning: {error}")
    subject = described(RUNNING, text, release)
    files = {rule.file for cause in causes.load() for rule in cause.rules if rule.file}
    system = replace(
        subject.system,
        cmdline=_text("/proc/cmdline"),
        environment=this_machine(),
        files={path: _text(path) for path in files},
        running=True,
    )
    return replace(subject, system=system)
