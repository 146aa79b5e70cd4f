"""How a history's regressions are identified, and which of them are accepted."""

import hashlib
import os
import re
from pathlib import Path

from msgspec import Struct

from kerndrift_analysis.formats.records import FORMAT
from kerndrift_analysis.formats.runs import read_stored
from kerndrift_analysis.history.regressions import Regression

from ..kernels.build.repo import Repo

ACCEPTED_FOLDER = "accepted"


class Acceptance(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    id: str = ""
    """Empty for a patch that is accepted before any night has found it."""
    patch_id: str = ""
    date: str
    note: str = ""

    def covers(self, regression: Regression) -> bool:
        """A commit that costs more than when it was accepted has a new id, and is not covered."""
        return regression.id in (self.id, id_of(self.patch_id))


def id_of(*identity: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(identity))).hexdigest()[:10]


def acceptances(history: Path) -> list[Acceptance]:
    """Each has a file of its own, so that accepting need not wait for a running night."""
    return [read_stored(p, Acceptance) for p in sorted(history.glob(f"{ACCEPTED_FOLDER}/*.json"))]


def is_accepted(history: Path, regression: Regression) -> bool:
    return any(acceptance.covers(regression) for acceptance in acceptances(history))


def patch_id(repo: Repo, commit: str) -> str:
    """Return what `git show COMMIT | git patch-id --stable` does. A merge is all that it brings."""
    ends = [*repo.parents(commit)[:1], commit]
    patch = repo.run("diff-tree", "--patch", "--root", "--find-renames", *ends)
    found = re.match(rb"[0-9a-f]+", repo.run("patch-id", "--stable", data=patch))
    return found[0].decode() if found else commit


def subject(repo: Repo, commit: str) -> str:
    return repo.text("log", "-1", "--no-show-signature", "--format=%s", commit)
