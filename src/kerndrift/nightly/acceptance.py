"""Accepting a regression by its id, its commit or its patch-id."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

import msgspec

from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.base.files import write_json
from kerndrift_analysis.base.text import shell_path
from kerndrift_analysis.formats.nights import NIGHT_NAME, Night, folder_of
from kerndrift_analysis.formats.runs import read_stored
from kerndrift_analysis.history import regressions
from kerndrift_analysis.history.regressions import Regression

from ..host.progress import say
from ..kernels.build.repo import Repo, open_repo
from ..kernels.sources import git
from . import ledger, night
from .ledger import Acceptance

_SHORTEST = 6


def accept(history: Path, names: Sequence[str], note: str) -> None:
    if not night.names(history):
        raise InputError(f"{history} holds no nights. Name the history folder of a nightly plan.")
    known = regressions.load(history).regressions
    blank = Acceptance(date=date.today().isoformat(), note=note)
    for one in [_acceptance(name, known, history, blank) for name in names]:
        write_json(history / ledger.ACCEPTED_FOLDER / f"{one.id or one.patch_id}.json", one)
        say(f"Accepted {one.id}." if one.id else f"Accepted the patch {one.patch_id} in advance.")


def _repositories(history: Path) -> Iterator[Repo]:
    paths = (folder_of(history, name) / NIGHT_NAME for name in reversed(night.names(history)))
    nights = (read_stored(path, Night) for path in paths if path.exists())
    last = next(filter(night.has_figures, nights), Night(name=""))
    heads = (series.head.pinned for series in last.series if series.head.pinned.startswith("git:"))
    return map(open_repo, dict.fromkeys(git.split(head)[0] for head in heads))


def _acceptance(
    typed: str, known: list[Regression], history: Path, blank: Acceptance
) -> Acceptance:
    name = typed.lower()
    if not re.fullmatch(rf"[0-9a-f]{{{_SHORTEST},64}}", name):
        raise InputError(
            f"'{typed}' is no id, commit or patch-id. Give at least {_SHORTEST} of its digits."
        )
    found = [r for r in known if any(n.startswith(name) for n in (r.id, r.commit, r.patch_id))]
    if len({one.patch_id or one.id for one in found}) > 1:
        raise InputError(f"{typed} fits {found[0].id} and {found[-1].id}. Give one of these.")
    patch = ""
    for repo in () if found else _repositories(history):
        if commit := repo.find(name):
            patch = ledger.patch_id(repo, commit)
            found = [one for one in known if one.patch_id == patch]
    if found:
        return msgspec.structs.replace(blank, id=found[-1].id, patch_id=found[-1].patch_id)
    if not patch and len(name) not in (40, 64):
        listing = f"See kerndrift accept {shell_path(history)}."
        hint = suggest(name, [one.id for one in known], listing)
        raise InputError(f"{history} knows no regression or commit {typed}. {hint}")
    return msgspec.structs.replace(blank, patch_id=patch or name)
