"""How much one command may ask for. docs/reference/formats.md lists all limits."""

from kerndrift_analysis.base.errors import InputError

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
WORKERS = 1024
WORKER_COUNTS = 64
"""How many numbers of workers a plan may sweep."""
SIZE = 100_000_000
SIZES = 64
"""How many sizes of one benchmark a plan may sweep."""
TASKS = 10_000
"""Benchmarks times their sizes and numbers of workers."""
SOURCE_MIB = 16
PATCH_MIB = 128

SPLIT = "Split it into several runs"


def require(count: int, most: int, whose: str, what: str, remedy: str) -> None:
    if count > most:
        raise InputError(f"{whose} has {count:,} {what}, over the limit of {most:,}. {remedy}.")


def require_variants(variants: int, boots_of_each: int | None, whose: str) -> None:
    require(variants, VARIANTS, whose, "variants", SPLIT)
    require(variants * (boots_of_each or 1), BOOTS, whose, "boots", SPLIT)
