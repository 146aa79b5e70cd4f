"""How much one command may ask for. docs/formats.md lists these beside the limits on files."""

from kerndrift_analysis.errors import InputError

OPTIONS = 2500
ARGUMENTS = 20_000
CHARACTERS = 8192
"""Of one entry of a plan."""
ENTRIES = 1000
"""Of any list or table in a plan or a config."""
VARIANTS = 1000
CONFIGS_OF_A_VARIANT = 256
CONFIGS = 20_000
"""Summed over the variants."""
BOOTS = 20_000
RAW_SAMPLES = 5_000_000
"""Of one boot. With many more, its file could not be read."""
PATCH_MIB = 128


def require(count: int, most: int, whose: str, what: str, remedy: str) -> None:
    if count > most:
        raise InputError(f"{whose} has {count:,} {what}, over the limit of {most:,}. {remedy}.")
