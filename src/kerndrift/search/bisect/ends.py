"""Deciding, from the two ends, what is to be searched."""

from collections.abc import Sequence
from dataclasses import replace

from kerndrift.kernels import Options, sources, store
from kerndrift.kernels.build.repo import open_repo
from kerndrift.kernels.sources import git
from kerndrift.run import variants
from kerndrift.spec import configs
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.formats import kconfig

from ..points import Point, Resolver
from . import spaces
from .spaces import Space

_CHOICES = (
    "Name two Debian kernels, two commits of one repository, one kernel with two configs, or the "
    "kernels in order with --between."
)


def pinned(name: str, options: Options) -> str:
    """Return a variant's name with its kernel fixed, so that a resumed search has the same ends."""
    variants.require_single(name)
    kernel, _ = configs.split_variant(name)
    rest = name.removeprefix(kernel)
    if kernel.startswith("git:"):
        path, revision = git.split(kernel)
        if revision == git.WORKTREE:
            raise InputError("a work tree has no place in history. Commit it, and name the commit.")
        git.warn_if_dirty(path, revision, options)
        return f"git:{path}@{open_repo(path).commit(revision)}{rest}"
    if kernel.startswith("debian:"):
        release = sources.resolve(kernel, options)[0].pinned.partition("-")[0]
        return name if "-" in kernel else release + rest
    return name


def _options(good: Point, bad: Point, points: Resolver) -> Space:
    kernels = [points.end(point).kernel for point in (good, bad)]
    texts = [(store.kconfig(kernel) if kernel else None) or "" for kernel in kernels]
    saved = points.folder / "good.config"
    write_atomically(saved, texts[0].encode())
    return spaces.options(good, bad, texts[0], texts[1], saved)


def _rebuilt(point: Point, end: str, source: str, points: Resolver) -> Point:
    """Return an image's end as a build of `source` with that image's config."""
    kernel = points.end(point).kernel
    text = store.kconfig(kernel) if kernel else None
    if not text:
        raise InputError(f"the config of {point.kernel} is unknown. Name its build tree.")
    if kconfig.is_incomplete(text):
        raise InputError(f"the config of {point.kernel} is {kconfig.INCOMPLETE}. Copy it again.")
    saved = points.folder / f"{end}-image.config"
    write_atomically(saved, text.encode())
    return Point(source, (configs.based_on(str(saved)), *point.change))


def space_between(
    good: Point, bad: Point, between: Sequence[str], source: str | None, points: Resolver
) -> Space:
    if between:
        for name in between:
            variants.require_single(name)
        inner = [
            Point(kernel, own or good.change) for kernel, own in map(configs.split_variant, between)
        ]
        return Space(kind="list", chain=list(dict.fromkeys([good, *inner, bad])))
    if good == bad:
        raise InputError(f"both ends are {good.name}. {_CHOICES}")
    if good.kernel == bad.kernel:
        return _within_one_kernel(good, bad, points)

    if good.change != bad.change:
        raise InputError(
            "the ends differ in both kernel and configs, and only one can be searched. Give both "
            "the same configs, or the same kernel."
        )
    kinds = {point.kernel.partition(":")[0] for point in (good, bad)}
    if kinds == {"debian"}:
        return spaces.releases(good, bad, points.options)
    if kinds == {"git"}:
        (path, old), (other, new) = git.split(good.kernel), git.split(bad.kernel)
        if open_repo(path).objects != open_repo(other).objects:
            raise InputError(f"the ends are in different repositories. {_CHOICES}")
        return spaces.commits(open_repo(path), path, old, new, good.change)
    if source:
        if source.startswith("git:") and "@" not in source:
            raise InputError(
                f"--source {source} names no revision. Add the one they were built from."
            )
        ends = _rebuilt(good, "good", source, points), _rebuilt(bad, "bad", source, points)
        return _options(*ends, points)
    note = (
        "Nothing is known to lie between these two. Name the kernels between with --between, or, "
        "if they differ only in their config, their source with --source."
    )
    return Space(kind="list", chain=[good, bad], notes=(note,))


def _within_one_kernel(good: Point, bad: Point, points: Resolver) -> Space:
    turned = [
        {c for c in point.change if c.acts_at_run_time() or c.every_cause} for point in (good, bad)
    ]
    if differing := turned[0] ^ turned[1]:
        raise InputError(
            f"the ends differ in {min(c.name for c in differing)}, whose knobs are not searched. "
            "Use kerndrift attribute, or give both ends that config."
        )
    builds = [[c for c in point.change if c.needs_build()] for point in (good, bad)]
    same_words = sorted(spaces.words(good)) == sorted(spaces.words(bad))
    if builds[0] == builds[1] and not same_words:
        return spaces.parameters(good, bad)
    code = [[(c.patches, c.reverts) for c in own if c.patches or c.reverts] for own in builds]
    if code[0] != code[1] or not same_words:
        raise InputError(
            "the ends differ in more than Kconfig options alone, or boot parameters alone. Search "
            "one kind at a time, with the other the same at both ends."
        )
    space = _options(good, bad, points)
    return space if space.items else replace(space, chain=[good, bad])


def carried_into_git(before: Point, after: Point, source: str) -> Space:
    """Return the commits between two releases."""
    path = source.removeprefix("git:")
    repo = open_repo(path)
    tags = [
        "v" + ".".join(map(str, spaces.version_of(point.kernel))).removesuffix(".0")
        for point in (before, after)
    ]
    old, new = (repo.find(f"refs/tags/{tag}") for tag in tags)
    if not (old and new):
        raise InputError(f"{path} lacks the tag {tags[bool(old)]}. Fetch the stable tags.")
    return spaces.commits(repo, path, old, new, before.change)
