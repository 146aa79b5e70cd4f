"""A user's git repository, read without changing it.

Whatever has to be written (an index, a snapshot of the work tree, a patched tree) goes to an index
and an object folder of our own, in front of the repository's.
"""

import functools
import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kerndrift.host import cache, digests
from kerndrift.host.paths import cache_dir, slurm_node
from kerndrift_analysis.base.errors import InputError, suggest

_NO_SIDE_EFFECTS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false"),
    *("gc.auto=0", "maintenance.auto=false", "submodule.recurse=false"),
)
_WHOLE_TREE = ("core.sparseCheckout=false", "index.sparse=false", "core.autocrlf=false")
# git bisect run and hooks export these, and they would outrank the path that the user named.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


class GitError(InputError):
    pass


def environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if key not in _INHERITED}


def _git(
    where: Path,
    *arguments: str,
    env: Mapping[str, str] | None = None,
    data: bytes = b"",
    settings: tuple[str, ...] = (),
) -> bytes:
    options = [word for setting in _NO_SIDE_EFFECTS + settings for word in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", "-C", str(where), *options, *arguments],
            env=environment() | {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C", **(env or {})},
            input=data,
            capture_output=True,
            restore_signals=False,  # Past ulimit -f, git then names the file instead of dying.
        )
    except FileNotFoundError as error:
        raise InputError("cannot find git. Install it: ./run.sh setup build-kernels.") from error
    if done.returncode:
        problem = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise GitError(problem.removeprefix("fatal: ").removeprefix("error: "))
    return done.stdout


@dataclass(frozen=True)
class Repo:
    path: Path
    """The top of its work tree, or the repository itself if it is bare."""
    git_dir: Path
    objects: Path

    @property
    def _common(self) -> Path:
        """Our folder for this repository, which its linked work trees share."""
        return cache_dir() / "builds" / hashlib.sha256(bytes(self.objects)).hexdigest()[:16]

    @property
    def home(self) -> Path:
        """Where it is built. Each Slurm node has its own, or all would wait for one lock."""
        node = slurm_node()
        return self._common / "nodes" / node if node else self._common

    def run(
        self,
        *arguments: str,
        index: Path | None = None,
        data: bytes = b"",
        into: Path | None = None,
    ) -> bytes:
        """Run git. With `into`, that folder stands in for the work tree."""
        with cache.writing():
            (self._common / "objects/info").mkdir(parents=True, exist_ok=True)
        digests.check_git_objects(self._common / "objects")
        quoted = str(self.objects).replace("\\", "\\\\").replace('"', '\\"')
        env = {
            "GIT_OBJECT_DIRECTORY": str(self._common / "objects"),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"',
        }
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        if into:
            env |= {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(into)}
        settings = _WHOLE_TREE if into else ()
        return _git(into or self.path, *arguments, env=env, data=data, settings=settings)

    def text(self, *arguments: str) -> str:
        return self.run(*arguments).decode(errors="replace").strip()

    def find(self, revision: str, kind: str = "commit") -> str | None:
        try:
            return self.text("rev-parse", "--verify", "--end-of-options", f"{revision}^{{{kind}}}")
        except GitError:
            return None

    def commit(self, revision: str) -> str:
        if found := self.find(revision):
            return found
        names = self.text("for-each-ref", "--format=%(refname:short)").split()
        hint = suggest(revision, ["worktree", "HEAD", *names], "Name a commit, a tag or a branch.")
        raise InputError(f"{self.path} has no commit '{revision}'. {hint}")

    def describe(self, commit: str) -> str:
        """Return a commit as kernel developers cite it."""
        shown = self.text("log", "-1", "--no-show-signature", "--format=%s", commit)
        return f'{commit[:12]} ("{shown}")'

    def parents(self, commit: str) -> list[str]:
        return self.text("rev-parse", f"{commit}^@").split()

    def merge_base(self, first: str, second: str) -> str | None:
        try:
            return self.text("merge-base", first, second)
        except GitError:
            return None

    def subjects(self, commits: str) -> dict[str, str]:
        listing = self.text("log", "--no-merges", "--no-show-signature", "--format=%H %s", commits)
        return dict(line.partition(" ")[::2] for line in listing.split("\n") if line)

    def is_bare(self) -> bool:
        return self.path == self.git_dir

    def is_dirty(self) -> bool:
        return not self.is_bare() and bool(self.text("status", "--porcelain", "-unormal"))

    @contextmanager
    def _index(self) -> Iterator[Path]:
        with cache.scratch() as work:
            yield work / "index"

    def snapshot(self) -> str:
        """Return a tree of the work tree's staged, unstaged and new files, less ignored ones."""
        if self.is_bare():
            raise InputError(f"{self.path} is a bare repository. Name a commit in it.")
        with self._index() as index:
            if (self.git_dir / "index").exists():
                # With its time: git trusts an entry only if the index was written after it.
                shutil.copy2(self.git_dir / "index", index)
            # git would take the user's word that these have not changed.
            listed = self.run("ls-files", "-v", "-z", index=index).split(b"\0")
            assumed = b"".join(entry[2:] + b"\0" for entry in listed if entry[:1] == b"h")
            self.run(
                "update-index", "--no-assume-unchanged", "-z", "--stdin", index=index, data=assumed
            )
            self.run("add", "--all", index=index)
            return self.run("write-tree", index=index).decode().strip()

    def patched(self, tree: str, patch: bytes) -> str:
        """Return `tree` with the patch applied, or raise GitError."""
        with self._index() as index:
            self.run("read-tree", tree, index=index, into=index.parent)
            applying = ("apply", "--cached", "--whitespace=nowarn", "-")
            self.run(*applying, index=index, data=patch, into=index.parent)
            return self.run("write-tree", index=index, into=index.parent).decode().strip()

    def undoing(self, commit: str) -> bytes:
        """Return the patch that reverts a commit; for a merge, all that it brought in."""
        return self.run("diff-tree", "--patch", "--binary", commit, f"{commit}^")

    def check_out(self, tree: str, folder: Path) -> None:
        """Make `folder` hold `tree`, touching only the files that differ. The caller has a lock."""
        index = folder.with_name("index")
        if not index.exists():  # Only it knows which files to remove.
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        index.with_suffix(".lock").unlink(missing_ok=True)
        self.run("read-tree", "--reset", "-u", tree, index=index, into=folder)


@functools.cache
def open_repo(typed: str) -> Repo:
    path = Path(typed or ".").expanduser().absolute()
    try:
        asked = ("--absolute-git-dir", "--path-format=absolute", "--git-path", "objects")
        git_dir, objects, bare = os.fsdecode(
            _git(path, "rev-parse", *asked, "--is-bare-repository")
        ).splitlines()
        if bare == "true":
            return Repo(Path(git_dir), Path(git_dir), Path(objects))
        top = os.fsdecode(_git(path, "rev-parse", "--show-toplevel")).removesuffix("\n")
    except GitError as error:
        raise InputError(
            f"cannot read the git repository {path}: {error}. Name one, as git:PATH@REV."
        ) from error
    return Repo(Path(top), Path(git_dir), Path(objects))
