"""From a kernel's name and its configs to a variant that can be booted."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Config, Kernel, Variant

from .. import targets
from ..kernels import Options, sources
from ..kernels.build import compatibility, compiler
from ..spec import attaching, configs, models
from ..spec.configs import Change
from ..spec.plan import Plan
from . import applicability

RUNNING = "running"


def name_of(kernel: str, change: Change) -> str:
    return ",".join([kernel, *(config.name for config in change)])


def require_single(name: str) -> None:
    if re.search(r"^debian:all($|,)|^git:.*@(all($|[:,])|[^/@,]*\.\.)", name):
        raise InputError(f"{name} is several kernels. Name one, such as debian:6.12.")


def with_recipe(options: Options, plan: Plan) -> Options:
    options = targets.get(plan.target).suited(options, plan.lab)
    kconfig, cc = plan.kconfig or options.kconfig, plan.cc or options.cc
    return replace(options, kconfig=kconfig, fragments=plan.fragments, cc=cc)


def with_compiler(options: Options, names: Iterable[str]) -> Options:
    """Settle on one compiler for all these kernels, or it would be a difference between them."""
    built = [name for name in dict.fromkeys(names) if sources.builds(name)]
    if not (built or options.cc):
        return options
    from ..kernels.sources import git

    if options.cc:
        return replace(options, cc=compiler.named(options.cc).command)
    lines = []
    for name in built:
        if found := re.match(r"debian-source:(\d+)\.(\d+)", name):
            lines.append((int(found[1]), int(found[2])))
        elif name.startswith("git:"):
            with suppress(InputError):  # Resolving it says what is wrong.
                lines += git.lines(name)
    if not (chosen := compatibility.choose(lines) if lines else None):
        return options
    if chosen.command != compiler.DEFAULT:
        span = " to ".join(dict.fromkeys(f"{a}.{b}" for a, b in (min(lines), max(lines))))
        options.say(f"Building with {chosen.command}, which best suits Linux {span}.")
    return replace(options, cc=chosen.command)


def as_built(options: Options, kernel: Kernel) -> Options:
    """Return the options with which a kernel that the cache has lost comes out the same."""
    if not kernel.build:
        return options
    if (now := compiler.named(kernel.build.cc)).banner != kernel.build.compiler:
        raise InputError(
            f"{kernel.name} was built by {kernel.build.compiler}, and {now.command} is now "
            f"{now.banner}. Put that compiler back, or start a new run with another --out."
        )
    return replace(options, cc=now.command)


def debian_source(name: str) -> str:
    return re.sub("^debian:", "debian-source:", name)


def source_of(name: str, changes: list[Change], plan: Plan, options: Options) -> str:
    """Return where all variants of `name` come from. If one is built, its baseline is too."""
    own_recipe = plan.kconfig or plan.fragments
    wants_build = own_recipe or any(config.needs_build() for c in changes for config in c)
    if wants_build and name.startswith("debian:"):
        options.say(f"Every variant of {name} is built from Debian's source, since one must be.")
        return debian_source(name)
    if own_recipe and not sources.builds(name):
        raise InputError(
            f"{name} is built already, so --kconfig and --fragment cannot change it. Name its "
            "source, as git:PATH@REV."
        )
    if plan.cc and not sources.builds(name):
        options.say(f"{name} is built already, so {plan.cc} has no part in it.")
    return name


def like_debian(options: Options, name: str, source: str, changes: list[Change]) -> Options:
    """Give a small build that stands in for Debian's the features that shipped configs switch."""
    asked = any(c.name in configs.names() and not c.attach for change in changes for c in change)
    if source == name or not asked or options.kconfig != "small" or "causes" in options.fragments:
        return options
    return replace(options, fragments=("causes", *options.fragments))


def kernels_of(name: str, source: str, change: Change, options: Options) -> list[Kernel]:
    builds = tuple(config for config in change if config.needs_build())
    found = sources.resolve(source, replace(options, configs=builds))
    return found if source == name else [structs.replace(kernel, name=name) for kernel in found]


def require_known_targets(change: Iterable[Config]) -> None:
    for config in change:
        for name in config.blind | config.partly_blind:
            targets.get(name)


def make(
    kernel: Kernel | None, change: Change, target: str, cmdline: str, cpu: str = ""
) -> Variant:
    attaching.require_one(change)
    require_known_targets(change)
    change = applicability.expanded(change, kernel, target, cmdline)
    reasons = (applicability.why_not(config, kernel, target) for config in change)
    return Variant(
        name=name_of(kernel.name if kernel else RUNNING, change),
        target=target,
        kernel=kernel,
        configs=change,
        cmdline=cmdline,
        unavailable=(kernel and kernel.failure) or next(filter(None, reasons), ""),
        cpu=models.cpu_of(cpu) if target and targets.get(target).counts else None,
    )
