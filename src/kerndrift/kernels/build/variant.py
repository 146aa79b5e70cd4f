"""A kernel from a tree and the configs that change its build."""

import hashlib
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from kerndrift import x86
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Build, Kernel

from .. import Options, store
from . import compiler, kbuild, recipe
from .repo import GitError, Repo


class DoesNotApply(InputError):
    pass


def patched(repo: Repo, tree: str, label: str, options: Options) -> str:
    for config in options.configs:
        patches = [(path, Path(path).read_bytes()) for path in config.patches]
        patches += [(f"the revert of {c}", repo.undoing(repo.commit(c))) for c in config.reverts]
        for name, patch in patches:
            try:
                tree = repo.patched(tree, patch)
            except GitError as error:
                raise DoesNotApply(
                    f"{name} does not apply to {label}: {error}. Rebase it, or build the version "
                    "that it was made for."
                ) from error
    return tree


def _for_guests(options: Options) -> recipe.Recipe:
    cc = compiler.named(options.cc).command
    wanted = recipe.make(options.kconfig, options.fragments, options.configs)
    return replace(wanted, cc="" if cc == compiler.DEFAULT else cc)


def recipe_for(options: Options) -> recipe.Recipe:
    machine = options.machine
    if not machine:
        return _for_guests(options)
    its_own = options.kconfig == machine.kconfig and not any(c.base for c in options.configs)
    if its_own and not Path(machine.kconfig).exists():
        raise InputError(
            f"{machine.host} has no config in /boot or /proc/config.gz to build from. Name one "
            "with --kconfig."
        )
    return replace(
        _for_guests(options), with_modules=True, loaded=machine.modules if its_own else None
    )


def built(repo: Repo, treeish: str, described: Kernel, options: Options) -> Kernel:
    """Fill in `described`, which has the kernel's names. One that fails to compile says so."""
    tree = repo.find(treeish, "tree")
    assert tree
    if not repo.text("ls-tree", tree, x86.KCONFIG):
        raise InputError(f"{described.origin} is not a Linux source tree. Name one.")
    label = ",".join([described.name, *(c.name for c in options.configs if c.needs_build())])
    tree = patched(repo, tree, described.name, options)
    wanted = recipe_for(options)
    try:
        kernel = kbuild.build(repo, tree, wanted, label, options.say)
    except kbuild.BuildFailed as failure:
        return structs.replace(described, failure=str(failure))
    build = Build(
        repository=str(repo.path),
        commit=repo.find(treeish) or "",
        tree=tree,
        compiler=compiler.named(wanted.cc).banner,
        cc=wanted.cc,
        kconfig_sha256=hashlib.sha256((store.kconfig(kernel) or "").encode()).hexdigest(),
    )
    return structs.replace(described, sha256=kernel.sha256, release=kernel.release, build=build)
