"""Call trees in callgrind's format, for KCachegrind and callgrind_annotate."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ..base.groups import apportion
from ..base.text import printable
from . import calltree
from .calltree import Call, Function
from .source import UNKNOWN, Listed

_NO_FILE = "???"
Lines = Mapping[str, Mapping[tuple[str, int], float]]
"""For each function of the kernel: how often each of its lines ran, with what is inlined there."""


def lines_of(side: Listed) -> Lines:
    found: dict[str, dict[tuple[str, int], float]] = defaultdict(lambda: defaultdict(float))
    for (outer, *_), times in side.stacks():
        if outer.file != UNKNOWN:
            found[outer.function][outer.file, outer.line] += times
    return found


def _own(function: Function, total: int, lines: Lines) -> dict[tuple[str, int], int]:
    """Share the tree's whole number out among the lines, so that both add up alike."""
    own = lines.get(function.name) if function.in_kernel else None
    if not own:
        return {(_NO_FILE, 0): total}
    scale = total / sum(own.values())
    return dict(zip(own, apportion(total, [n * scale for n in own.values()]), strict=True))


def text(
    trees: list[Call], names: Sequence[str], about: str, lines: Lines | None = None
) -> Iterator[str]:
    """Each tree is one event. `lines` are those of a single tree."""
    lines, totals = lines or {}, [tree.by_function() for tree in trees]
    inclusive: dict[Function, dict[Function, list[int]]] = defaultdict(dict)
    calls = Counter[tuple[Function, Function]]()
    for path, own in calltree.paired(trees):
        if len(path) > 1:
            costs = inclusive[path[-2]].setdefault(path[-1], [0] * len(trees))
            costs[:] = (
                n + (call.inclusive() if call else 0) for n, call in zip(costs, own, strict=True)
            )
            calls[path[-2], path[-1]] += max(call.calls for call in own if call)

    def file_of(function: Function) -> str:
        own = (lines.get(function.name) if function.in_kernel else None) or {(_NO_FILE, 0): 0}
        return printable(max(own, key=own.__getitem__)[0])

    events = ["Ir"] if len(trees) == 1 else [f"Ir{number + 1}" for number in range(len(trees))]
    yield from (
        "# callgrind format",
        "version: 1",
        "creator: kerndrift",
        f"cmd: {printable(about)}",
    )
    for event, name in zip(events, names, strict=True):
        yield f"desc: {event}: instructions on {printable(name)}"
    yield "positions: line"
    yield from (f"event: {e} : {printable(name)}" for e, name in zip(events, names, strict=True))
    yield f"events: {' '.join(events)}"
    yield f"summary: {' '.join(str(own.total()) for own in totals)}"
    for function in dict.fromkeys(function for own in totals for function in own):
        yield from ("", f"fl={file_of(function)}", f"fn={printable(str(function))}")
        for callee, costs in inclusive[function].items():
            yield from (f"cfi={file_of(callee)}", f"cfn={printable(str(callee))}")
            # With no calls, the cost would be read as the caller's own.
            yield from (
                f"calls={max(1, calls[function, callee])} 0",
                f"0 {' '.join(map(str, costs))}",
            )
        if len(trees) > 1:
            yield f"0 {' '.join(str(own[function]) for own in totals)}"
            continue
        file = file_of(function)
        for (own_file, line), count in sorted(_own(function, totals[0][function], lines).items()):
            yield from [f"fi={printable(own_file)}"] * (own_file != file)
            yield f"{line} {count}"
            file = own_file
