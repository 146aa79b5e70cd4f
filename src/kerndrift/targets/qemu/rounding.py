"""The plugin's mean call tree in whole numbers, which still add up to the rounded whole."""

from collections.abc import Sequence

from msgspec import Struct

from kerndrift_analysis.base.groups import apportion, grouped
from kerndrift_analysis.formats.profiles import Node

_DECIMALS = 2


class MeanNode(Struct, frozen=True, array_like=True, gc=False):
    parent: int
    function: str
    in_kernel: bool
    instructions: float
    calls: float
    events: dict[str, float]
    waited: float
    simulated: dict[str, float] = {}


def _rounded(nodes: Sequence[MeanNode], amounts: dict[int, float]) -> dict[int, int]:
    """By function first, so that no function's total is off by a whole unit."""
    groups = grouped((nodes[place].function, place) for place in amounts).values()
    sums = [sum(amounts[place] for place in group) for group in groups]
    found: dict[int, int] = {}
    for group, total in zip(groups, apportion(round(sum(sums)), sums), strict=True):
        found.update(zip(group, apportion(total, [amounts[p] for p in group]), strict=True))
    return found


def whole(nodes: Sequence[MeanNode]) -> tuple[Node, ...]:
    """Return the nodes that keep anything, with their callers."""
    instructions = _rounded(nodes, {n: node.instructions for n, node in enumerate(nodes)})
    events: list[dict[str, int]] = [{} for _ in nodes]
    sites = grouped((e, (n, x)) for n, node in enumerate(nodes) for e, x in node.events.items())
    for event, amounts in sites.items():
        for place, number in _rounded(nodes, dict(amounts)).items():
            if number:
                events[place][event] = number
    simulated = [
        {name: each for name, x in node.simulated.items() if (each := round(x, _DECIMALS))}
        for node in nodes
    ]
    kept = set()
    for place, node in reversed(list(enumerate(nodes))):
        spent = instructions[place], events[place], round(node.waited), simulated[place]
        if place in kept or any(spent):
            kept |= {place, node.parent}
    places = {old: new for new, old in enumerate(sorted(kept | {-1}), -1)}
    return tuple(
        Node(
            places[node.parent],
            node.function,
            node.in_kernel,
            instructions[place],
            round(node.calls),
            events[place],
            round(node.waited),
            simulated[place],
        )
        for place, node in enumerate(nodes)
        if place in kept
    )
