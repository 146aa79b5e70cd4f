"""The cost model: instructions and costly events in, modelled cycles out."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct

from ..formats.metrics import EVENTS
from ..formats.records import Result
from .measured import Measured

INSTRUCTION = "instruction"
# Per operation. A tick brings a few events, and may or may not fall among the samples.
_RAREST_EVENT = 0.01


class Weight(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    cycles: Annotated[float, Meta(ge=0, le=1e9)]
    source: str = ""


class Model(Struct, frozen=True, kw_only=True):
    summary: str = ""
    weights: dict[str, Weight]
    """By `instruction` or an event's name. What has no weight costs nothing."""

    def cost(self, name: str, number: float) -> float:
        return self.weights[name].cycles * number if name in self.weights else 0

    def cycles(self, result: Result) -> float:
        counted = {INSTRUCTION: result.metrics["instructions"].value, **(result.events or {})}
        weights = self.weights
        return sum([weights[name].cycles * n for name, n in counted.items() if name in weights])


def apart(base: Iterable[float], new: Iterable[float]) -> bool:
    """Return whether every boot of one side is above every boot of the other."""
    old, fresh = list(base), list(new)
    return max(old) < min(fresh) or max(fresh) < min(old)


def _clearly_apart(one: tuple[float, float], other: tuple[float, float]) -> bool:
    gap = max(one[0], other[0]) - min(one[1], other[1])
    return gap > max(_RAREST_EVENT, one[1] - one[0], other[1] - other[0])


def differing_events(base: Measured, new: Measured) -> list[str]:
    """Return the events that differ by more than among boots, if both sides counted them."""
    old, fresh, never = base.events, new.events, (0, 0)
    if old is None or fresh is None:
        return []
    spans = ((name, old.get(name, never), fresh.get(name, never)) for name in EVENTS)
    return [name for name, one, other in spans if _clearly_apart(one, other)]
