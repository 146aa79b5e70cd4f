"""The source lines behind one or two sides' counts."""

from collections.abc import Sequence

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.explain import explanation
from kerndrift_analysis.explain.source import Listed
from kerndrift_analysis.formats import profiles

from ..host import locks
from ..kernels import Options, store
from ..kernels.debug import dwarf, finding


def listed(benchmark: str, sides: Sequence[Side], options: Options) -> list[Listed]:
    """Two sides that boot one image share its frames and its text."""
    counts = [
        explanation.middle_first(side, benchmark, profiles.read)[0].addresses for side in sides
    ]
    found: dict[str, Listed] = {}
    kernels = [side.variant.kernel for side in sides]
    with locks.cache_in_use():
        for kernel in kernels:
            assert kernel
            if not store.has(kernel):
                raise InputError(f"{kernel.name} is no longer cached. Name it as {kernel.pinned}.")
            if kernel.sha256 not in found:
                own = (
                    c
                    for k, c in zip(kernels, counts, strict=True)
                    if k and k.sha256 == kernel.sha256
                )
                addresses = {one.address for each in own for one in each}
                frames, root = dwarf.frames(finding.vmlinux(kernel, options), addresses)
                found[kernel.sha256] = Listed((), frames, finding.reader(kernel, root, options))
    shared = (found[kernel.sha256] for kernel in kernels if kernel)
    return [Listed(own, one.frames, one.read) for own, one in zip(counts, shared, strict=True)]
