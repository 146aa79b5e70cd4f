"""Whether a config did what it says, judged from what the boots recorded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..formats.records import FAILURES, Check, Config, Environment, Knob, Variant
from .parameters import why_idle

_FORBIDDEN = ("EACCES", "EPERM", "EROFS")


@dataclass(frozen=True)
class Proof:
    failure: str = ""
    """A config that should have applied did not."""
    inapplicable: str = ""
    """The booted kernel turned out not to offer what a config asks for."""
    no_effect: str = ""
    """The baseline is in the wanted state already, so there is nothing to compare."""
    idle: str = ""
    """No added boot parameter seems to have done anything, so `unchanged` would mislead."""
    notes: tuple[str, ...] = ()


def _unmet(check: Check, environment: Environment) -> str:
    fact = environment.fact(check.fact)
    if check.matches and not re.search(check.matches, fact):
        return f"{check.fact} does not match '{check.matches}'"
    if check.lacks and (found := re.search(check.lacks, fact)):
        return f"{check.fact} still has '{found[0].strip()}'"
    return ""


def _knobs(config: Config, state: Environment) -> list[Knob]:
    return [knob for knob in state.knobs if knob.pattern in config.knobs]


def _is_forbidden(knob: Knob) -> bool:
    return knob.error in _FORBIDDEN and knob.name.startswith("/")


def _obstacles(config: Config, state: Environment) -> Iterator[str]:
    for check in config.checks:
        if check.cannot and _unmet(check, state):
            yield check.cannot
    if config.attach and state.attached and state.attached.status == "skipped":
        yield state.attached.reason
    for knob in _knobs(config, state):
        if knob.error == "ENOENT":
            yield f"this kernel or machine has no {knob.name}"
        elif knob.error and not _is_forbidden(knob):
            yield f"this kernel or CPU refuses '{knob.wanted}' for {knob.name} ({knob.error})"


def _faults(config: Config, state: Environment) -> Iterator[str]:
    overridden = ". Look for a parameter or Kconfig option that overrides it."
    for word in config.cmdline.split():
        if word not in state.cmdline.split():
            yield f"the kernel was not given '{word}'{overridden}"
    for check in config.checks:
        if not check.cannot and (unmet := _unmet(check, state)):
            yield unmet + overridden
    if config.attach and not state.attached:
        yield "nothing was attached. Measure again."
    elif config.attach and state.attached and state.attached.status in FAILURES:
        yield f"{state.attached.reason}."
    for pattern in config.knobs.keys() - {knob.pattern for knob in state.knobs}:
        yield f"{pattern} was not set. Measure again."
    for knob in _knobs(config, state):
        wanted = config.knobs[knob.pattern]
        if _is_forbidden(knob):
            yield f"writing {knob.name} is not allowed ({knob.error}). Run as root."
        elif not knob.error and knob.after != wanted:
            yield f"{knob.name} reads '{knob.after}', not '{wanted}'. Give a value that it keeps."


def _is_idle(config: Config, state: Environment, default: Environment) -> bool:
    """Return whether the kernel is as the config wants it even without the config."""
    checks, knobs = [c for c in config.checks if not c.cannot], _knobs(config, state)
    phrases = (check.fact[4:] for check in checks if check.fact.startswith("log."))
    fresh = set(config.cmdline.split()) - set(default.cmdline.split())
    # A parameter or a build that no check follows may have done anything.
    unwatched = config.needs_build() or config.attach or (fresh and not checks)
    return (
        bool(config.checks or knobs)
        and not unwatched
        and all(phrase in default.log for phrase in phrases)
        and not any(_unmet(check, default) for check in checks)
        and all(knob.before == knob.after for knob in knobs)
    )


def _is_simulated(config: Config, variant: Variant, default: Environment) -> bool:
    """Return whether it changes the simulated CPU, of which the guest can show nothing."""
    before, after = default.cmdline, f"{default.cmdline} {config.cmdline}"
    cpu = variant.cpu
    return bool(cpu and cpu.geometry_under(before) != cpu.geometry_under(after))


def prove(
    variant: Variant,
    state: Environment,
    default: Environment | None,
    added: tuple[Config, ...] = (),
) -> Proof:
    """Judge a variant's `state`, and set it against its kernel's `default` if that was booted.

    `added` are the configs that the default lacks, if it has any of the others.
    """
    notes = [
        f"is not complete: {reason}" for config in variant.configs for reason in config.left_out
    ]
    for config in variant.configs:
        obstacles = list(dict.fromkeys(_obstacles(config, state)))
        if obstacles and not config.lenient:
            return Proof(inapplicable=f"{config.name} cannot apply: {obstacles[0]}")
        notes += [f"applies only in part: {obstacle}" for obstacle in obstacles]
        if fault := next(_faults(config, state), ""):
            return Proof(failure=f"{config.name} did not take effect: {fault}")
    if default is None:
        return Proof(notes=tuple(notes))

    added = added or variant.configs
    obeyed = [config for config in added if _is_simulated(config, variant, default)]
    idle = [c for c in added if c not in obeyed and _is_idle(c, state, default)]
    already = [c.already or f"this kernel is in the state of {c.name} already" for c in idle]
    if idle and len(idle) == len(added):
        return Proof(no_effect="; ".join(already))
    notes += already
    turned = (k for k in state.knobs if k.before != k.after)
    notes += dict.fromkeys(f"changes {k.pattern}: '{k.before}' to '{k.after}'" for k in turned)
    for name in sorted(state.mitigations.keys() | default.mitigations.keys()):
        before, after = (side.mitigations.get(name, "absent") for side in (default, state))
        if before != after:
            notes.append(f"changes {name}: {_difference(before, after)}")
    unchecked = [config for config in added if not config.checks and config not in obeyed]
    words = [word for config in unchecked for word in config.cmdline.split()]
    reasons = [why_idle(word, state, default) for word in words]
    notes += filter(None, reasons)
    only_words = all(
        c in unchecked and not (c.needs_build() or c.acts_at_run_time()) for c in added
    )
    return Proof(idle="; ".join(reasons) if only_words and all(reasons) else "", notes=tuple(notes))


def _difference(before: str, after: str) -> str:
    """Quote only the clauses that differ; spectre_v2 has half a dozen."""
    old, new = (re.split(r"[;,] ", text) for text in (before, after))
    gone, come = ([part for part in a if part not in b] for a, b in ((old, new), (new, old)))
    return f"'{'; '.join(gone)}' to '{'; '.join(come)}'"
