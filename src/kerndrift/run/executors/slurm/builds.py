"""Compiling on Slurm's nodes what resolving a plan would otherwise compile here, one by one."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from kerndrift import x86
from kerndrift.host import locks
from kerndrift.host.digests import key_of
from kerndrift.host.paths import cache_dir
from kerndrift.kernels import Options, store
from kerndrift.kernels.build import kbuild, tarball, variant
from kerndrift.kernels.build.repo import Repo, open_repo
from kerndrift.kernels.sources import debian_source, git
from kerndrift.spec.plan import Plan
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.text import plural
from kerndrift_analysis.formats.records import Kernel

from . import sbatch
from .arrays import Arrays, Batch
from .spool import SHARING, BuildItem, Reply, appears


def _revisions(name: str, options: Options) -> Iterator[tuple[str, Repo, str]]:
    """Yield the name, repository and revision of each kernel that a name stands for."""
    source, _, rest = name.partition(":")
    if source == "debian-source":
        yield name, debian_source.repository(rest, options)[0], tarball.BRANCH
    elif source == "git":
        path, revision = git.split(name)
        repo, series = open_repo(path), re.fullmatch(git.SERIES, revision)
        revisions = git.releases(repo, series[1], series[2]) if series else [revision]
        for each in git.commits(repo, revision) if git.is_range(revision) else revisions:
            yield f"git:{path}@{each}", repo, git.pin(repo, each)


def _unbuilt(source: str, options: Options) -> Iterator[BuildItem]:
    for name, repo, revision in _revisions(source, options):
        tree = repo.find(revision, "tree")
        if not tree or not repo.text("ls-tree", tree, x86.KCONFIG):
            continue  # Resolving it says what is wrong.
        tree = variant.patched(repo, tree, name, options)
        wanted = variant.recipe_for(options)
        key = kbuild.key_of(tree, wanted)
        if not store.recall(key):
            yield BuildItem(
                key=key,
                label=",".join([name, *(config.name for config in options.configs)]),
                repository=(str(repo.path), str(repo.git_dir), str(repo.objects)),
                tree=tree,
                recipe=msgspec.msgpack.encode(wanted),
                compiler=kbuild.compiler(wanted.cc),
            )


def compile_all(builds: list[tuple[str, Options]], plan: Plan, options: Options) -> None:
    """Put into the cache the kernels of these sources, each built with its own options."""
    items = {item.key: item for source, own in builds for item in _unbuilt(source, own)}
    if not items:
        return
    sbatch.check(plan.lab.sbatch)

    def take(key: str, reply: Reply) -> bool:
        if reply.failed:
            options.say(f"  {items[key].label} failed on {reply.node}, and is tried here.")
            return True
        kernel = Kernel(name="", sha256=reply.image)
        if not appears(store.folder(kernel) / "kernel.json"):
            raise InputError(f"cannot see the kernel that {reply.node} built. {SHARING}")
        # The node has noted this too, but NFS may remember that we just looked in vain.
        store.remember(key, kernel)
        options.say(f"  {items[key].label} built on {reply.node}")
        return True

    # There is no run yet, so it is by the command that its repetition finds these jobs.
    name = key_of([plan.table(), str(Path.cwd())])
    lock = cache_dir() / "slurm" / f"{name}.lock"
    with (
        locks.locked(lock, "the same plan's builds"),
        closing(Arrays(name, plan.lab)) as arrays,
    ):
        options.say(f"Building {plural(len(items), 'kernel')} with Slurm")
        # make uses every CPU, and a node has one build folder for each repository.
        arrays.complete(Batch({**items}, take, whole_nodes=True))
