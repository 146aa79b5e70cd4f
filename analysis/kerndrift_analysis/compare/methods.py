"""What differs in how one benchmark was measured on two sides, and what follows from that."""

from collections.abc import Iterator

from ..stats.decide import Floor
from .measured import Measured
from .model import is_simulated

# Some lower quartiles have states 6% apart, by what else ran in the boot.
MIXED = Floor(0.08)
BY_TYPICAL = "typical operations are compared, as one side has no mean"
# A cost is met often enough for its size to be right within a fifth.
_TIMES_MET = 5
_ENOUGH_RUNS = 320
_MEANING = (
    "the meaning of a count has changed: an older kerndrift stored that of a typical operation, "
    "and this one stores the mean, with deferred work and without idling"
)
_WITHOUT_ERMS = "it copies memory, and one side was counted without ERMS or simulation"


def are_mixed(base: Measured, new: Measured) -> bool:
    """Whether some counts are means and others lower quartiles."""
    results = base.good + new.good
    return len(base.averaged | new.averaged) > 1 and all(
        r.primary == "instructions" for r in results
    )


def obstacle(base: Measured, new: Measured) -> str:
    """Return why a difference between these figures would not be the kernel's."""
    if len({method[0] for method in base.methods | new.methods}) > 1:
        return "measured by different revisions of its code; measure both sides again, or --force"
    if are_mixed(base, new) and base.good[0].external:
        return f"{_MEANING}; measure both sides again, or --force"
    results = base.good + new.good
    copies = any(result.events and "rep_bytes" in result.events for result in results)
    if copies and len(set(map(is_simulated, results))) > 1:
        return f"{_WITHOUT_ERMS}; measure both sides again, or --force"
    return ""


def notes(benchmark: str, base: Measured, new: Measured) -> Iterator[str]:
    results = base.good + new.good
    if not (base.good and new.good):
        return
    averaged = any(base.averaged | new.averaged)
    if are_mixed(base, new):
        yield f"{_MEANING}. Measure both sides again to compare rare costs and waiting."
    # An app or a stressor has one long sample.
    is_command = results[0].samples > 1 or not results[0].size
    runs = min(result.samples for result in results)
    if averaged and results[0].external and is_command and runs < _ENOUGH_RUNS:
        yield (
            f"{benchmark} was counted over {runs} runs a boot, so a cost that fewer than one run "
            f"in {max(1, runs // _TIMES_MET)} pays may be missed or misjudged. --samples "
            f"{_ENOUGH_RUNS} covers one in {_ENOUGH_RUNS // _TIMES_MET}."
        )
    every = sorted(base.methods | new.methods)
    names = "revisions of its code", "sample counts", "numbers of slices", "batch sizes"
    for what, column in zip(names, zip(*every, strict=True), strict=True):
        values = list(dict.fromkeys(map(str, column)))
        # A mean does not lean with the number of its samples, as K-best does.
        if len(values) > 1 and not (averaged and what in ("sample counts", "batch sizes")):
            yield (
                f"{benchmark} was measured with different {what} ({', '.join(values)}), "
                "which moves its figure. Measure both sides alike."
            )
