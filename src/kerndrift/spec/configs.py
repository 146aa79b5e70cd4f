"""Configs: the shipped data files, users' own, and bare boot parameters."""

import functools
import math
import os
import re
from pathlib import Path

import msgspec
from msgspec import structs

from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.base.inputs import MIB
from kerndrift_analysis.formats.records import Attach, Check, Config, Environment

from ..host.paths import data_dir
from . import attaching, limits, tomlfile

Change = tuple[Config, ...]
"""The configs of one variant."""
DEFAULT = "default"
APPEND = "append="
_OPTION = r"CONFIG_\w+"
_SPELLED_OUT = rf"(?i)({_OPTION}|kconfig|revert|probe|bpf)=.*|.*\.(toml|patch|diff)"
_GROUPS = {"mitigations": "mitigations.NAME", "log": "log.PHRASE"}
_NO_FACTS = ("knobs", "attached")
_FACTS = [_GROUPS.get(f, f) for f in Environment.__struct_fields__ if f not in _NO_FACTS]
_PROCESS_KNOBS = ("placebo", "seccomp", "ssbd", "thp")


class _WrittenCheck(Check, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An unknown key is a slip in a config's file, but an added field in a stored run."""


class _WrittenAttach(Attach, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class _Written(Config, frozen=True, kw_only=True):
    checks: tuple[_WrittenCheck, ...] = ()
    attach: _WrittenAttach | None = None


@functools.cache
def names() -> list[str]:
    return sorted(path.stem for path in data_dir("configs").glob("*.toml"))


@functools.cache
def shipped() -> tuple[Config, ...]:
    return tuple(map(load, names()))


def phrases(own: tuple[Config, ...]) -> list[str]:
    """Return what to look for in a kernel's log. A baseline has to look for it too."""
    facts = {check.fact for config in (*shipped(), *own) for check in config.checks}
    return sorted(fact.removeprefix("log.") for fact in facts if fact.startswith("log."))


def based_on(path: str) -> Config:
    return Config(name=f"kconfig={path}", base=path)


def reverting(commit: str) -> Config:
    return Config(name=f"revert={commit}", reverts=(commit,))


def _inline(name: str) -> Config | None:
    """Return the config that needs no file: an option, a .config, a patch, a revert or BPF."""
    key, equals, value = name.partition("=")
    if re.fullmatch(_OPTION, key) and value:
        return Config(name=name, kconfig={key: value})
    if equals and key in ("kconfig", "revert"):
        return (based_on if key == "kconfig" else reverting)(value)
    if equals and key in ("probe", "bpf"):
        return (attaching.of_probe if key == "probe" else attaching.of_object)(value)
    if name.endswith((".patch", ".diff")):
        return Config(name=name, patches=(_existing(Path(name), "patch"),))
    return None


def _existing(path: Path, what: str) -> str:
    if not path.expanduser().is_file():
        raise InputError(f"cannot find the {what} {path}. Check the path.")
    if what == "patch":
        size = math.ceil(path.expanduser().stat().st_size / MIB)
        limits.require(
            size, limits.PATCH_MIB, f"the patch {path}", "MiB", "Commit it, and name that"
        )
    return str(path.expanduser().absolute())


def load(name: str) -> Config:
    """Return a shipped config by name, the one in a `.toml` file, or one that is spelled out."""
    if inline := _inline(name):
        return inline
    if name.lower().endswith(".toml"):
        return _read(Path(name), name)
    if name in names():
        return _shipped(name)
    hint = suggest(name, [DEFAULT, *names()], "See kerndrift list configs.")
    if "=" in name:
        hint = f"For a boot parameter, use --append {name} or KERNEL,{APPEND}{name}."
    raise InputError(f"no config is named '{name}'. {hint}")


@functools.cache
def _shipped(name: str) -> Config:
    return _read(data_dir("configs") / f"{name}.toml", "")


def _read(path: Path, typed: str) -> Config:
    config = msgspec.convert(msgspec.to_builtins(tomlfile.read(path, _Written, "config")), Config)
    _validate(config, path)
    return structs.replace(
        config,
        name=config.name or path.stem,
        file=typed,
        base=config.base and _existing(path.parent / config.base, "Kconfig file"),
        patches=tuple(_existing(_beside(path, patch), "patch") for patch in config.patches),
    )


def _beside(config: Path, patch: str) -> Path:
    """Return the patch in the config's folder, or else the shipped one of that name."""
    own, ours = config.parent / patch, data_dir("kernels") / patch
    return ours if not own.exists() and ours.is_file() else own


def _validate_knobs(config: Config, path: Path) -> None:
    for name, value in config.knobs.items():
        if name in _PROCESS_KNOBS:
            if value not in ("on", "off"):
                raise InputError(f'config {path} sets {name} to {value!r}. Write "on" or "off".')
        elif not re.fullmatch(r"/(sys|proc/sys)/[ -~]+", name) or ".." in name:
            hint = f"Name a file in /sys or /proc/sys, or one of {', '.join(_PROCESS_KNOBS)}."
            hint = suggest(name, _PROCESS_KNOBS, hint)
            raise InputError(f"config {path} has an unknown knob '{name}'. {hint}")
        elif not re.fullmatch(r"[\t -~]{1,200}", value):
            raise InputError(f"config {path} has a bad value for {name}. Give one short line.")


def _validate(config: Config, path: Path) -> None:
    for key in ("checks", "knobs", "needs", "patches", "reverts"):
        count = len(getattr(config, key))
        limits.require(count, limits.ENTRIES, f"config {path}", key, "Name fewer")
    check_parameters(config.cmdline)
    _validate_knobs(config, path)
    if config.attach:
        attaching.validate(config.attach, path)
    elif not (config.cmdline or config.knobs or config.every_cause or config.needs_build()):
        raise InputError(
            f"config {path} changes nothing. Give it a cmdline, knobs, kconfig or patches."
        )
    for option, value in (config.kconfig | config.otherwise).items():
        if not re.fullmatch(_OPTION, option) or not re.fullmatch(r"[ -~]+", value):
            raise InputError(f'config {path} has a bad option {option}. Write CONFIG_NAME = "y".')
    for check in config.checks:
        if check.fact not in _FACTS and not re.fullmatch(r"mitigations\.\w+|log\..+", check.fact):
            hint = suggest(check.fact, _FACTS, f"The facts are {', '.join(_FACTS)}.")
            raise InputError(f"config {path} checks an unknown fact '{check.fact}'. {hint}")
        if not check.matches and not check.lacks:
            raise InputError(
                f"config {path} has a check of {check.fact} that cannot fail. "
                "Give it matches or lacks."
            )
        for pattern in (check.matches, check.lacks):
            limits.require(
                len(pattern),
                limits.CHARACTERS,
                f"config {path}",
                "characters in a pattern",
                "Shorten it",
            )
            try:
                re.compile(pattern)
            except (re.error, OverflowError, RecursionError) as error:
                raise InputError(
                    f"config {path} has a bad pattern '{pattern[:60]}': {error}. "
                    "Write a regular expression."
                ) from error


def check_parameters(parameters: str) -> None:
    if not re.fullmatch(r"[ -~]{0,1024}", parameters) or "--" in parameters.split():
        raise InputError(
            f"bad boot parameters {parameters[:60]!r}. Give up to 1,024 printable ASCII "
            "characters, without a lone '--'."
        )


def appended(parameters: str) -> Config:
    parameters = " ".join(parameters.split())
    check_parameters(parameters)
    if not parameters:
        raise InputError("there is nothing to append. Give boot parameters, such as audit=1.")
    return Config(name=APPEND + parameters, summary="Extra boot parameters", cmdline=parameters)


def _require_few(count: int, text: str) -> None:
    remedy = "Gather them in a config's file"
    limits.require(count, limits.CONFIGS_OF_A_VARIANT, f"'{text[:40]}...'", "configs", remedy)


def parse(text: str) -> tuple[Config, ...]:
    """Read `a,b`. Boot parameters hold commas, so `append=` takes all that follows it."""
    listed, marked, parameters = f",{text}".partition(f",{APPEND}")
    wanted = dict.fromkeys(name.strip() for name in listed.split(",")[1:])
    _require_few(len(wanted), text)
    found = [load(name) for name in wanted if name != DEFAULT]
    attaching.require_one(tuple(found))
    return (*found, appended(parameters)) if marked else tuple(found)


def _exists(path: str) -> bool:
    # Path's methods can raise, and why a kernel cannot be read is for its source to say.
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111


def split_variant(text: str) -> tuple[str, tuple[Config, ...]]:
    """Split `KERNEL,CONFIG...`. Configs are stripped from the right: a path may hold commas."""
    kernel, marked, parameters = text.partition(f",{APPEND}")
    _require_few(kernel.count(","), text)
    stripped = [marked[1:] + parameters] if marked else []
    while "," in kernel and not _exists(kernel):
        rest, _, last = kernel.rpartition(",")
        known = last in (DEFAULT, *names()) or re.fullmatch(_SPELLED_OUT, last)
        # What follows a complete kernel name can only be a mistyped config.
        complete = re.match(r"debian(-source)?:|installed:|git:.*@", rest) or _exists(rest)
        mistyped = complete and "/" not in last
        if not known and not mistyped:
            break
        kernel = rest
        stripped.insert(0, last)
    return kernel, parse(",".join(stripped)) if stripped else ()
