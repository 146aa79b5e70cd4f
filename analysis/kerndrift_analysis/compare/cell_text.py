"""What a table's cell says of a change, or of its absence."""

from ..base.text import percent

MISSING = {"unseen": "unseen", "skipped": "skip", "failed": "FAIL", "not-applicable": "n/a"}


def change_mark(change: float, verdict: str) -> str:
    if verdict == "inconclusive":
        return percent(change).removesuffix("%") + "?"
    return "=" if verdict == "unchanged" else percent(change)
