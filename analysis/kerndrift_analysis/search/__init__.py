"""What a bisection or an attribution found, as data and as text."""

from ..formats.metrics import is_exact_unit


def method_of(unit: str) -> str:
    return "counted under emulation, not timed" if is_exact_unit(unit) else "timed as K-best"
