"""Boot parameters on target local, where the user does the rebooting."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.text import shell_path
from kerndrift_analysis.formats.records import Boot, Lock, Variant
from kerndrift_analysis.formats.runs import Run

from ..spec.plan import Plan
from . import executors


def _words(variant: Variant) -> list[str]:
    return variant.parameters().split()


def _given() -> set[str]:
    return set(Path("/proc/cmdline").read_text(errors="replace").split())


def by_hand(variant: Variant, plan: Plan) -> bool:
    """Return whether a reboot of this machine is all that the variant needs."""
    forbidden = not plan.machine_knobs and bool(variant.machine_wide())
    builds = any(config.needs_build() for config in variant.configs)
    here = not variant.kernel and executors.get(plan.lab.executor).here
    return here and bool(_words(variant)) and not builds and not forbidden


def _wrong(variant: Variant, lock: Lock, plan: Plan) -> tuple[list[str], list[str]]:
    """Return the parameters that this boot lacks for the variant, and those it has too many."""
    others = [word for other in lock.variants if by_hand(other, plan) for word in _words(other)]
    if variant.kernel or not others:
        return [], []
    own, given = _words(variant), _given()
    surplus = dict.fromkeys(word for word in others if word in given and word not in own)
    return [word for word in own if word not in given], list(surplus)


def is_booted(variant: Variant, lock: Lock, plan: Plan) -> bool:
    return not any(_wrong(variant, lock, plan))


def require_same_kernel(boots: Iterable[Boot]) -> None:
    """An upgrade is often installed by the very reboot that was meant to change one parameter."""
    now = os.uname()
    for boot in boots:
        was = boot.environment
        if was and (was.release, was.build) != (now.release, now.version):
            raise InputError(
                f"this run began on Linux {was.release} ({was.build}), and {now.release} "
                f"({now.version}) is running. Boot that kernel, or choose another --out."
            )


def advice(run: Run, plan: Plan) -> Iterator[str]:
    """Yield how to go on with each variant that awaits its reboot."""
    for variant in run.lock.variants:
        lacking, surplus = _wrong(variant, run.lock, plan)
        possible = by_hand(variant, plan) or not variant.unavailable
        if (lacking or surplus) and possible and not run.boots_of(variant):
            steps = [f"with {' '.join(lacking)}"] * bool(lacking)
            steps += [f"without {' '.join(surplus)}"] * bool(surplus)
            yield (
                f"To measure {variant.name}, reboot {' and '.join(steps)} on the kernel's command "
                f"line (in GRUB's menu, press e), then repeat this command with "
                f"--out {shell_path(run.folder)}"
            )
