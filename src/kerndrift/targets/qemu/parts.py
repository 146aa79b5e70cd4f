"""A boot as several guests, one for each number of CPUs that its benchmarks need.

A benchmark's figure then does not depend on how many CPUs the others want.
"""

from collections.abc import Callable, Mapping

from msgspec import structs

from kerndrift_analysis.base.groups import grouped
from kerndrift_analysis.formats import profiles
from kerndrift_analysis.formats.records import Request, Task

from .. import Outcome


def split(request: Request, cpus_of: Callable[[Task], int], least: int) -> dict[int, Request]:
    """Return a request for each guest, by its CPUs and the smallest first."""
    tasks = grouped((cpus_of(task), task) for task in request.benchmarks)
    found = {n: structs.replace(request, benchmarks=tuple(tasks[n])) for n in sorted(tasks)}
    return found or {least: request}


def perform(
    request: Request, parts: Mapping[int, Request], boot: Callable[[Request, int], Outcome]
) -> Outcome:
    """Return one record, which describes the first guest or the one that failed."""
    outcomes: list[Outcome] = []
    for cpus, part in parts.items():
        outcomes.append(boot(part, cpus))
        # A guest that was stopped for a program that never ends leaves the rest to another.
        while (
            (last := outcomes[-1].boot).status == "ok"
            and last.request
            and (rest := last.request.benchmarks[len(last.benchmarks) :])
        ):
            outcomes.append(boot(structs.replace(part, benchmarks=rest), cpus))
        if outcomes[-1].boot.status != "ok":
            break
    if len(outcomes) == len(parts) == 1:
        return outcomes[0]
    boots = [outcome.boot for outcome in outcomes]
    found = {result.label: result for boot in boots for result in boot.benchmarks}
    whole = structs.replace(
        boots[0],
        request=request,
        status=boots[-1].status,
        reason=boots[-1].reason + f" (in the guest with {cpus} CPUs)" * _failed_later(outcomes),
        slow_boot=next((boot.slow_boot for boot in boots if boot.slow_boot), ""),
        benchmarks=tuple(found[task.label] for task in request.benchmarks if task.label in found),
    )
    artifacts = grouped(entry for outcome in outcomes for entry in outcome.artifacts.items())
    return Outcome(whole, {name: _joined(name, pieces) for name, pieces in artifacts.items()})


def _failed_later(outcomes: list[Outcome]) -> bool:
    return len(outcomes) > 1 and outcomes[-1].boot.status != "ok"


def _joined(name: str, pieces: list[bytes]) -> bytes:
    if name != profiles.ARTIFACT:
        return b"".join(pieces)
    return profiles.encode({k: v for piece in pieces for k, v in profiles.decode(piece).items()})
