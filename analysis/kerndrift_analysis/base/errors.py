"""Errors that reach the user as one line: what failed, on which input, what to do."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad usage or input, found before anything was started."""


class WorkError(Exception):
    """Started work could not go on. What had finished is kept."""


def suggest(typed: str, valid: Iterable[str], otherwise: str) -> str:
    """Return a sentence that names the valid word nearest to `typed`, else `otherwise`."""
    words = {word.lower(): word for word in valid}
    nearest = difflib.get_close_matches(typed.lower(), words, n=1)
    return f"Did you mean '{words[nearest[0]]}'?" if nearest else otherwise


class HostFault(WorkError):
    """This machine spoiled a boot or a build, which so says nothing about its kernel."""
