"""What lies between two ends: releases, a list, commits, Kconfig options or boot parameters."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from kerndrift.kernels import Options
from kerndrift.kernels.build.repo import Repo
from kerndrift.kernels.sources import debian
from kerndrift.spec import configs
from kerndrift.spec.configs import Change
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats import kconfig
from kerndrift_analysis.formats.records import Config

from ..points import Point

_NAMED_ITEMS = 4


@dataclass(frozen=True, kw_only=True)
class Space:
    kind: str
    chain: Sequence[Point]
    """From the good end to the bad one."""
    finer: Callable[[Point, Point], Sequence[Sequence[Point]]] = lambda before, after: ()
    cancels: Callable[[Point, Point], bool] = lambda before, after: False
    items: Sequence[str] = ()
    """For a set of settings: point n of the chain has the first n of these."""
    subset: Callable[[Sequence[int]], Point] | None = None
    repo: Repo | None = None
    commits: dict[Point, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def version_of(name: str) -> tuple[int, ...]:
    """Return (6, 1, 170) for debian:6.1.170 or debian:6.1.170-3."""
    numbers = re.match(r"debian:(\d+)\.(\d+)(?:\.(\d+))?", name)
    assert numbers
    return tuple(int(number or 0) for number in numbers.groups())


def releases(good: Point, bad: Point, options: Options) -> Space:
    """Lines first, by their newest releases; then the point releases of the pair that differs."""
    known = sorted(debian.releases(options), key=version_of)

    def between(first: Point, last: Point) -> list[Point]:
        low, high = sorted((version_of(first.kernel), version_of(last.kernel)))
        inner = [Point(name, good.change) for name in known if low < version_of(name) < high]
        return inner if version_of(first.kernel) == low else inner[::-1]

    def line(point: Point) -> tuple[int, ...]:
        return version_of(point.kernel)[:2]

    def finer(first: Point, last: Point) -> list[list[Point]]:
        inner = between(first, last)
        if line(first) != line(last):
            # The change is most often right where one line gives way to the next.
            inner = [p for p in inner if line(p) == line(first)][-1:]
            inner += [p for p in between(first, last) if line(p) == line(last)][:1]
        return [[first, *inner, last]] if inner else []

    newest = {line(p): p for p in sorted(between(good, bad), key=lambda p: version_of(p.kernel))}
    lines = [p for p in between(good, bad) if p in newest.values()]
    inner = [p for p in lines if line(p) not in (line(good), line(bad))]
    return Space(kind="releases", chain=[good, *inner, bad], finer=finer)


def _descent(repo: Repo, base: str, tip: str) -> list[str]:
    """Return a line of commits from `base` to `tip`, by first parents where those lead to it."""
    listing = repo.text("rev-list", "--ancestry-path", "--parents", f"{base}..{tip}")
    parents = {commit: rest for commit, *rest in map(str.split, listing.splitlines())}
    line = [tip]
    while line[-1] != base:
        line.append(next(p for p in parents[line[-1]] if p in parents or p == base))
    return line[::-1]


def commits(repo: Repo, path: str, good: str, bad: str, change: Change) -> Space:
    """Follow one line of descent, and enter a merged branch when the step is at its merge.

    Every line starts at a merge base. Its commits therefore share all the history that is not in
    question, and a step along it is never the work of a commit that both ends have.
    """
    hashes: dict[Point, str] = {}

    def points(line: Sequence[str]) -> list[Point]:
        made = [Point(f"git:{path}@{commit}", change) for commit in line]
        hashes.update(zip(made, line, strict=True))
        return made

    def finer(before: Point, after: Point) -> list[list[Point]]:
        parent, child = hashes[before], hashes[after]
        backwards = child in repo.parents(parent)
        if backwards:
            parent, child = child, parent
        bases = {tip: repo.merge_base(parent, tip) for tip in repo.parents(child) if tip != parent}
        lines = (_descent(repo, base, tip) for tip, base in bases.items() if base and base != tip)
        return [points(line[::-1] if backwards else line) for line in lines]

    base = repo.merge_base(good, bad)
    if not base:
        raise InputError(
            f"the two ends share no history in {repo.path}. If it is a shallow clone, run "
            "git fetch --unshallow."
        )
    # The good end may be on a branch of its own, as a stable release is. Walk back down it.
    chain = points(_descent(repo, base, good)[::-1] + _descent(repo, base, bad)[1:])
    space = Space(kind="commits", chain=chain, finer=finer, repo=repo, commits=hashes)
    if base in (good, bad):
        return space

    own = [repo.subjects(f"{base}..{end}") for end in (good, bad)]
    backported = set(own[0].values()) & set(own[1].values())
    twins = {commit for side in own for commit, subject in side.items() if subject in backported}

    def cancels(before: Point, after: Point) -> bool:
        first, second = hashes[before], hashes[after]
        return (first if second in repo.parents(first) else second) in twins

    note = (
        f"The good end is on a branch of its own since {base[:12]}, which was searched too. "
        f"Commits that both ends have under one subject, as backports do, were passed over: "
        f"{len(backported):,}."
    )
    return replace(space, cancels=cancels, notes=(note,))


def _of_items(
    kind: str, good: Point, bad: Point, items: list[str], make: Callable[[Sequence[int]], Point]
) -> Space:
    def subset(chosen: Sequence[int]) -> Point:
        return good if not chosen else bad if len(chosen) == len(items) else make(sorted(chosen))

    chain = [subset(range(length)) for length in range(len(items) + 1)]
    return Space(kind=kind, chain=chain, items=items, subset=subset)


def options(good: Point, bad: Point, good_config: str, bad_config: str, saved: Path) -> Space:
    """Search the options that differ. `saved` is a file that holds the good end's config."""
    old, new = kconfig.by_current_name(good_config), kconfig.by_current_name(bad_config)
    # In the order of the menus, so that what an option depends on comes before it.
    differing = [(o, new.get(o, "n")) for o in new | old if old.get(o, "n") != new.get(o, "n")]
    items = [f"{option}={value}" for option, value in differing]
    kept = tuple(
        c for c in good.change if c.cmdline or c.acts_at_run_time() or c.patches or c.reverts
    )
    kept = tuple(structs.replace(config, kconfig={}, base="") for config in kept)

    def make(chosen: Sequence[int]) -> Point:
        name = ",".join(items[n] for n in chosen)
        if len(chosen) > _NAMED_ITEMS:
            name = f"{len(chosen)}-options-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
        picked = Config(name=name, kconfig=dict(differing[n] for n in chosen), lenient=True)
        # In a name, append= takes all that follows it.
        change = (*kept, configs.based_on(str(saved)), picked)
        return Point(
            good.kernel, tuple(sorted(change, key=lambda c: c.name.startswith(configs.APPEND)))
        )

    return _of_items("options", good, bad, items, make)


def words(point: Point) -> list[str]:
    return [word for config in point.change for word in config.cmdline.split()]


def parameters(good: Point, bad: Point) -> Space:
    old, new = words(good), words(bad)
    dropped = [word for word in old if word not in new]
    added = [word for word in new if word not in old]
    items = [f"without {word}" for word in dropped] + added
    builds = tuple(
        structs.replace(c, cmdline="", checks=())
        for c in good.change
        if c.needs_build() or c.acts_at_run_time()
    )

    def make(chosen: Sequence[int]) -> Point:
        picked = {items[n] for n in chosen}
        line = [word for word in old if f"without {word}" not in picked]
        line += [word for word in added if word in picked]
        return Point(good.kernel, (*builds, configs.appended(" ".join(line))) if line else builds)

    return _of_items("parameters", good, bad, items, make)
