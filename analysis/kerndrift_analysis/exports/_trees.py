"""A run's call trees: one for each variant, with its benchmarks as the outermost callers."""

from ..base.errors import InputError
from ..compare.sides import Side
from ..explain import calltree, explanation
from ..explain.calltree import Call, Function
from ..formats.runs import Run


def by_variant(run: Run) -> dict[str, Call]:
    found = {}
    for side in Side.all(run):
        root = Call(calltree.ROOT)
        for task in run.lock.benchmarks:
            if profiled := explanation.profiled(side, task.label):
                root.callee(Function(f"[{task.label}]", False)).callees = profiled.trees[0].callees
        if root.callees:
            found[side.name] = root
    if not found:
        raise InputError("these results hold no call trees. Measure with --target count.")
    return found
