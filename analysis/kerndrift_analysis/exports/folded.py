"""Folded stacks, for flame-graph tools. Each starts with its variant, if there are several."""

from ..base.text import printable
from ..explain import calltree
from ..explain.calltree import Call, Function
from . import Document, Source
from ._trees import by_variant


def write(source: Source) -> Document:
    trees = by_variant(source.run)
    whole = Call(calltree.ROOT)
    for name, tree in trees.items():
        under = whole.callee(Function(f"[{name}]", False)) if len(trees) > 1 else whole
        under.callees = tree.callees
    return Document("".join(f"{printable(line)}\n" for line in calltree.folded_stacks([whole])))
