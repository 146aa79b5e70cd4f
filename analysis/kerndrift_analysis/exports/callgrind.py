"""callgrind's format, for KCachegrind. Each variant is one event."""

from ..explain import callgrind
from . import Document, Source
from ._trees import by_variant


def write(source: Source) -> Document:
    trees = by_variant(source.run)
    about = " ".join(task.label for task in source.run.lock.benchmarks)
    lines = callgrind.text([*trees.values()], [*trees], about)
    return Document("".join(f"{line}\n" for line in lines))
