"""Fitting a config to a kernel and a target: by which means it applies, or why it cannot."""

import functools

from msgspec import structs

from kerndrift_analysis.audit.causes import System, judge
from kerndrift_analysis.formats import kconfig
from kerndrift_analysis.formats.records import Config, Kernel

from ..kernels import store
from ..spec import causes, configs
from ..spec.configs import Change


@functools.cache
def options_of(kernel: Kernel | None) -> dict[str, str] | None:
    text = store.kconfig(kernel) if kernel else None
    return kconfig.by_current_name(text) if text and not kconfig.is_incomplete(text) else None


def _lacks(kernel: Kernel | None, config: Config) -> bool:
    options = options_of(kernel) if config.needs else None
    return options is not None and all(
        options.get(kconfig.spellings(option)[0]) != "y" for option in config.needs
    )


def why_not(config: Config, kernel: Kernel | None, target: str) -> str:
    """Return why booting this config would be of no use, or ""."""
    if target in config.blind:
        return f"{config.name} cannot be seen on target {target}: {config.blind[target]}"
    if not kernel:
        if config.needs_build():
            return f"{config.name} needs a build; name a kernel's source to boot it in a guest"
        return f"{config.name} needs a reboot with '{config.cmdline}'" * bool(config.cmdline)
    if config.needs_build() and not kernel.build:
        return f"{config.name} needs a build; name the kernel's source, as git:PATH@REV"
    if _lacks(kernel, config):
        hint = "; --fragment causes adds most such options" if kernel.build else ""
        return f"{config.name} cannot apply: this kernel was built without {config.needs[0]}{hint}"
    return ""


def _removers(kernel: Kernel | None, others: Change, cmdline: str) -> list[Config]:
    """Return the config of each known cause that the kernel has, or may have."""
    system = System(
        options=options_of(kernel),
        cmdline=" ".join([cmdline, *(config.cmdline for config in others)]),
        release=kernel.release if kernel else "",
        files={name: value for config in others for name, value in config.knobs.items()},
    )
    present = (
        c for c in causes.load() if judge(c.rules, system).state in (c.costs_when, "unknown")
    )
    return [configs.load(cause.config) for cause in present]


def _built(config: Config, options: dict[str, str]) -> Config:
    unneeded = {"cmdline": "", "knobs": {}, "checks": (), "needs": (), "otherwise": {}}
    return structs.replace(config, kconfig=config.kconfig | options, **unneeded)


def with_builds(change: Change, kernel: Kernel) -> Change:
    """Add the Kconfig options that a config needs only because of how `kernel` was built."""

    def fitted(config: Config) -> Config:
        if config.otherwise and _lacks(kernel, config):
            return _built(config, config.otherwise)
        if config.every_cause and kernel.build:
            parts = with_builds(tuple(_removers(kernel, change, "")), kernel)
            options = {option: value for part in parts for option, value in part.kconfig.items()}
            return structs.replace(config, kconfig=config.kconfig | options, lenient=True)
        return config

    return tuple(map(fitted, change))


def _settings(config: Config) -> set[str]:
    return {*(word.partition("=")[0] for word in config.cmdline.split()), *config.knobs}


def expanded(change: Change, kernel: Kernel | None, target: str, cmdline: str) -> Change:
    """Spell out a config that stands for every cause, as far as this kernel allows."""

    def spelled_out(config: Config) -> Config:
        parts, left_out = [config], []
        for part in _removers(kernel, change, cmdline):
            reason = why_not(part, kernel, target)
            if part.needs_build() and not reason:
                reason = f"{part.name} was not built in"
            if rival := next((c for c in change if _settings(c) & _settings(part)), None):
                reason = f"{part.name} gives way to {rival.name}"
            left_out += [reason] if reason else []
            parts += [] if reason else [part]
        unseen = dict.fromkeys(filter(None, (part.partly_blind.get(target) for part in parts)))
        return structs.replace(
            config,
            cmdline=" ".join(filter(None, (part.cmdline for part in parts))),
            knobs={name: value for part in parts for name, value in part.knobs.items()},
            checks=tuple(check for part in parts for check in part.checks),
            partly_blind={target: "; ".join(unseen)} if unseen else {},
            left_out=tuple(left_out),
            lenient=True,
        )

    return tuple(spelled_out(config) if config.every_cause else config for config in change)
