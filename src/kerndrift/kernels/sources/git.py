"""Kernels built from git.

`git:PATH@REV`, `git:PATH@worktree`, `git:PATH@all[:FIRST..LAST]` and `git:PATH@BASE..TIP`.
"""

import functools
import re
import shlex
from pathlib import Path

from msgspec import structs

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Kernel

from .. import Options
from ..build.compatibility import Line, line_of
from ..build.repo import Repo, open_repo
from ..build.variant import built

BUILDS = True
MOST_PATCHES = 200
WORKTREE = "worktree"
SERIES = r"all(?::v?(\d+\.\d+)?\.\.v?(\d+\.\d+)?)?"


def split(name: str) -> tuple[str, str]:
    """Return the path and the revision. Both may hold an @, so the path that exists wins."""
    rest = name.removeprefix("git:")
    cuts = [at.start() for at in re.finditer("@", rest)]
    if Path(rest or ".").expanduser().is_dir() or not cuts:
        raise InputError(f"{name} names no revision. Add @HEAD, @worktree or a commit.")
    existing = (cut for cut in reversed(cuts) if Path(rest[:cut] or ".").expanduser().is_dir())
    cut = next(existing, cuts[0])
    return rest[:cut], rest[cut + 1 :]


@functools.cache
def pin(repo: Repo, revision: str) -> str:
    """Settle a name once, so that every variant of it is built from the same files."""
    if revision == WORKTREE:
        return repo.snapshot()
    # A snapshot's pinned name is its tree.
    is_hash = re.fullmatch(r"[0-9a-f]{40,}", revision)
    return repo.find(revision) or (is_hash and repo.find(revision, "tree")) or repo.commit(revision)


def warn_if_dirty(path: str, revision: str, options: Options) -> None:
    if revision == "HEAD" and not options.beside_worktree and open_repo(path).is_dirty():
        options.say(
            f"Warning: {open_repo(path).path} has uncommitted changes, which git:{path}@HEAD "
            f"leaves out. To measure them, run {shlex.quote(f'git:{path}@{WORKTREE}')}."
        )


def is_range(revision: str) -> bool:
    return ".." in revision and not revision.startswith("all:")


def commits(repo: Repo, revisions: str) -> list[str]:
    """Return the parent of a range's first commit, and then its commits. A merge counts as one."""
    base, _, tip = revisions.partition("..")
    if tip.startswith("."):
        raise InputError(f"'{revisions}' is no series. Write BASE..TIP, with two dots.")
    ends = f"{repo.commit(base or 'HEAD')}..{repo.commit(tip or 'HEAD')}"
    most = f"--max-count={MOST_PATCHES + 1}"
    found = repo.text("rev-list", "--first-parent", most, ends).split()[::-1]
    if len(found) > MOST_PATCHES:
        raise InputError(
            f"{revisions} has over the limit of {MOST_PATCHES} commits. Use kerndrift bisect."
        )
    if not (found and (parents := repo.parents(found[0]))):
        raise InputError(
            f"{revisions} holds no commit with a parent. Write BASE..TIP, the older first."
        )
    return [parents[0], *found]


def lines(name: str) -> list[Line]:
    """Return the versions of Linux that a name stands for."""
    path, revision = split(name)
    repo, series = open_repo(path), re.fullmatch(SERIES, revision)
    revisions = releases(repo, series[1], series[2]) if series else [revision]
    revisions = commits(repo, revision) if is_range(revision) else revisions
    return list(filter(None, (line_of(repo, pin(repo, each)) for each in revisions)))


def resolve(name: str, options: Options) -> list[Kernel]:
    path, revision = split(name)
    repo = open_repo(path)
    if series := re.fullmatch(SERIES, revision):
        tags = releases(repo, series[1], series[2])
        options.say(f"{name} is {', '.join(tags)}")
        return [kernel for tag in tags for kernel in resolve(f"git:{path}@{tag}", options)]
    if is_range(revision):
        chain = commits(repo, revision)
        return [
            structs.replace(kernel, parent=parent)
            for commit, parent in zip(chain, ["", *chain], strict=False)
            for kernel in resolve(f"git:{path}@{commit[:12]}", options)
        ]
    warn_if_dirty(path, revision, options)
    pinned = pin(repo, revision)
    what = repo.describe(pinned) if repo.find(pinned) else "the work tree"
    described = Kernel(
        name=name, sha256="", pinned=f"git:{repo.path}@{pinned}", origin=f"{what} in {repo.path}"
    )
    return [built(repo, pinned, described, options)]


def releases(repo: Repo, first: str | None = None, last: str | None = None) -> list[str]:
    """Return, for each major version, the last stable release made before the next one.

    A later release of the line may hold fixes backported from that next version.
    """
    lines: dict[tuple[int, int], dict[int, tuple[int, str]]] = {}
    listing = repo.text("for-each-ref", "--format=%(creatordate:unix) %(refname)", "refs/tags")
    pattern = r"^(\d+) refs/tags/(v(\d+)\.(\d+)(?:\.(\d+))?)$"
    for date, tag, major, minor, point in re.findall(pattern, listing, re.MULTILINE):
        if int(major) >= 3:  # In 2.6.x the third number was the major version.
            lines.setdefault((int(major), int(minor)), {})[int(point or 0)] = int(date), tag

    def line_of(text: str) -> tuple[int, ...]:
        return tuple(map(int, text.split(".")))

    chosen = []
    order = sorted(lines)
    for line, following in zip(order, [*order[1:], None], strict=False):
        if (first and line < line_of(first)) or (last and line > line_of(last)):
            continue
        deadline = min(lines[following].values())[0] if following else float("inf")
        early = [point for point, (date, _) in lines[line].items() if date < deadline]
        chosen.append(lines[line][max(early, default=min(lines[line]))][1])
    if not chosen:
        raise InputError(
            f"{repo.path} has no release tags such as v6.1 in that range. Run git fetch --tags."
        )
    return chosen
