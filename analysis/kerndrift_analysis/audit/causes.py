"""Known causes of slowdown, and the rules that tell whether a kernel has one."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from msgspec import Struct

from ..formats.records import Environment

State = Literal["on", "off", "unknown"]

# Every other parameter takes the last value that it was given.
_CUMULATIVE = ("cgroup_disable", "cgroup_enable")
_CUT_SHORT = "the Kconfig is incomplete"


class Rule(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A state, and the conditions that must all hold for it. known.toml describes them."""

    then: State
    why: str = ""
    facts: tuple[str, ...] = ()
    file: str = ""
    matches: str = ""
    running: bool = False
    parameters: tuple[str, ...] = ()
    enabled: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    declined: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    since: str = ""
    before: str = ""


class Cause(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A known source of slowdown, with the config that removes it."""

    name: str
    title: str
    config: str
    brought_by: tuple[str, ...] = ()
    """The configs that turn it on, and so contradict the one that removes it."""
    costs_when: Literal["on", "off"] = "on"
    paper: str = ""
    """What the paper measured. Empty for a cause that is newer than the paper."""
    x86: bool = False
    """Whether the rules hold for that architecture only."""
    by_cpu: bool = False
    """Whether it costs on some CPUs only, which a kernel that is not booted cannot show."""
    rules: tuple[Rule, ...]


class DebugOption(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An aid to debugging that makes a kernel unfit for timing."""

    name: str
    slows: str
    rules: tuple[Rule, ...]


class Known(Struct, frozen=True, kw_only=True):
    causes: tuple[Cause, ...]
    debug: tuple[DebugOption, ...]

    def options(self) -> set[str]:
        """Return every option that can bear on a finding."""
        rules = [rule for cause in self.causes for rule in cause.rules]
        rules += [rule for option in self.debug for rule in option.rules]
        names = [name for r in rules for name in r.enabled + r.lacks + r.declined + r.absent]
        return {
            f"CONFIG_{name}" for name in (*names, "CMDLINE", "CMDLINE_BOOL", "CMDLINE_OVERRIDE")
        }


@dataclass(frozen=True, kw_only=True)
class System:
    """All that is known of a kernel and of how it is booted."""

    options: Mapping[str, str] | None
    """By their current names. None if the Kconfig is unknown."""
    spelled: Mapping[str, str] = field(default_factory=dict)
    """This kernel's names for the options that have been renamed since."""
    partial: bool = False
    """The options are a fragment or a defconfig, so one that is left out may have any value."""
    incomplete: bool = False
    """They are partial because the file was cut short."""
    cmdline: str = ""
    release: str = ""
    environment: Environment | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    """What files under /proc and /sys hold, or what a variant's knobs will write there."""
    running: bool = False
    """Its own userspace has been free to turn the knobs."""

    @cached_property
    def parameters(self) -> list[str]:
        """Return the boot parameters in force, with underscores for dashes in their names."""
        options = self.options or {}
        lines = [options.get("CONFIG_CMDLINE", "").strip('"'), self.cmdline]
        if self.environment and self.environment.cmdline:
            lines = [self.environment.cmdline]
        elif options.get("CONFIG_CMDLINE_OVERRIDE") == "y":
            del lines[1]
        found = {}
        for word in " ".join(lines).replace('"', "").split():
            if word == "--":  # The rest is for init.
                break
            name, equals, value = word.partition("=")
            name = name.replace("-", "_")
            found[word if name in _CUMULATIVE else name] = name + equals + value
        return list(found.values())

    @cached_property
    def may_lack_parameters(self) -> bool:
        """Tell whether the config was cut before its built-in command line."""
        if not self.incomplete or (self.environment and self.environment.cmdline):
            return False
        return self.option("CMDLINE_BOOL") != "n" and self.option("CMDLINE") is None

    def option(self, name: str) -> str | None:
        """Return an option's value: empty if the kernel has no such option, None if unknown."""
        if self.options is None:
            return None
        return self.options.get(f"CONFIG_{name}", None if self.partial else "")


@dataclass(frozen=True)
class Finding:
    state: State
    evidence: str


def version(release: str) -> tuple[int, ...]:
    """Return the numbers that a release starts with, or none."""
    found = re.match(r"\d{1,9}(\.\d{1,9})+", release)
    return tuple(map(int, found[0].split("."))) if found else ()


def _reported(rule: Rule, system: System) -> Iterator[tuple[bool, str]]:
    if rule.facts or rule.file:
        texts = {rule.file: system.files.get(rule.file, "")}
        if system.environment:
            texts |= {fact: system.environment.fact(fact) for fact in rule.facts}
        for source, text in texts.items():
            if text and (found := re.search(rule.matches or ".+", text, re.MULTILINE)):
                yield True, f"{source}: {' '.join(found[0].split())}"
                return
        yield False, ""


def _built(rule: Rule, system: System) -> Iterator[tuple[bool | None, str]]:
    off = ("", "n", "0")
    for names, values, wanted in (
        (rule.enabled, off, False),
        (rule.lacks, off, True),
        (rule.declined, ("n",), True),
        (rule.absent, ("",), True),
    ):
        for name in names:
            value = system.option(name)
            option = system.spelled.get(f"CONFIG_{name}", f"CONFIG_{name}")
            if value is None:
                unread = system.options is None
                why = _CUT_SHORT if system.incomplete else f"{option} is left out"
                yield None, "the Kconfig is unknown" if unread else why
            else:
                words = {"": f"no {option}", "n": f"{option} is not set"}
                yield (value in values) == wanted, words.get(value, f"{option}={value}")


def _conditions(rule: Rule, system: System) -> Iterator[tuple[bool | None, str]]:
    """Yield whether each condition holds (None if that cannot be told), and it in words."""
    yield from _reported(rule, system)
    if rule.running:
        yield system.running, ""
    for pattern in rule.parameters:
        given = next((word for word in system.parameters if re.fullmatch(pattern, word)), "")
        if not given and rule.then == "on" and system.may_lack_parameters:
            yield None, _CUT_SHORT
        else:
            yield bool(given), given
    yield from _built(rule, system)
    numbers = version(system.release)
    for bound, later, words in ((rule.since, True, "since"), (rule.before, False, "before")):
        if bound and numbers:
            yield (numbers >= version(bound)) == later, f"{words} Linux {bound}"
        elif bound:
            yield None, "the version is unknown"


def judge(rules: tuple[Rule, ...], system: System) -> Finding:
    """Apply the first rule that holds, unless an earlier one might hold and disagrees."""
    doubts: list[Finding] = []
    for rule in rules:
        conditions = list(_conditions(rule, system))
        if any(holds is False for holds, _ in conditions):
            continue
        if untold := [words for holds, words in conditions if holds is None]:
            doubts.append(Finding(rule.then, untold[0]))
            continue
        if contrary := next((doubt for doubt in doubts if doubt.state != rule.then), None):
            return Finding("unknown", contrary.evidence)
        evidence = ", ".join(words for _, words in conditions if words)
        return Finding(rule.then, rule.why or evidence)
    return Finding("unknown", doubts[0].evidence if doubts else "no rule applies")


def state(
    cause: Cause,
    options: dict[str, str] | None,
    cmdline: str,
    release: str,
    environment: Environment | None = None,
) -> State:
    """Tell whether a kernel has `cause`. What a booted one reported overrides its Kconfig."""
    release = release or (environment.release if environment else "")
    system = System(options=options, cmdline=cmdline, release=release, environment=environment)
    return judge(cause.rules, system).state
