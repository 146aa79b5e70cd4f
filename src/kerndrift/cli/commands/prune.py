"""Bound the cache by age or size."""

import argparse
import math
import re
from pathlib import Path

from kerndrift.host import pruning
from kerndrift.host.paths import cache_dir
from kerndrift.host.progress import say
from kerndrift_analysis.base.errors import InputError

from ..common import print_json

_SECONDS = {"h": 3600, "d": 86400, "w": 7 * 86400}
_BYTES = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}


def _amount(text: str | None, units: dict[str, int] | dict[str, float], hint: str) -> float:
    if text is None:
        return math.inf
    # A bare number is refused: 20 meant as gigabytes would empty the cache.
    found = re.fullmatch(rf"(\d+(?:\.\d+)?) ?([{''.join(units)}])b?|0", text.lower())
    if not found:
        raise InputError(f"cannot read '{text}'. Give a number with its unit, as {hint}.")
    return float(found[1]) * units[found[2]] if found[1] else 0


def _shown(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--older-than", metavar="AGE", help="remove what was unused for so long: 12h, 30d, 8w")
    add("--max-size", metavar="SIZE", help="remove the longest unused, down to 500M or 20G")
    add(
        "--history",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="keep the kernels that this history needs; may be repeated",
    )
    add("--dry-run", action="store_true", help="only say what would be removed")


def main(arguments: argparse.Namespace) -> int:
    if arguments.older_than is None and arguments.max_size is None:
        raise InputError("there is no bound to prune to. Add --older-than 30d or --max-size 20G.")
    age = _amount(arguments.older_than, _SECONDS, "--older-than 30d (h, d or w)")
    most = _amount(arguments.max_size, _BYTES, "--max-size 20G (K, M, G or T)")
    kinds = pruning.prune(age, most, arguments.history, arguments.dry_run)
    freed = sum(row.freed_bytes for row in kinds.values())
    if (kept := sum(row.kept_bytes for row in kinds.values())) > most:
        say(f"The histories need {_shown(kept)}, which is over --max-size.")
    if arguments.json:
        document = {"cache": str(cache_dir()), "dry_run": arguments.dry_run}
        print_json(document | {"freed_bytes": freed, "kept_bytes": kept, "kinds": kinds})
        return 0
    verb = "would remove" if arguments.dry_run else "removed"
    for kind, row in kinds.items():
        print(
            f"{kind:9} {verb} {row.removed:6,} ({_shown(row.freed_bytes)}), "
            f"leaving {_shown(row.kept_bytes)}"
        )
    return 0
