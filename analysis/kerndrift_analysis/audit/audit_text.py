"""An audit as text: a list for one kernel, a timeline for several."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from ..base.groups import grouped
from ..base.terminal import paragraph, print_columns, print_rows, section
from ..base.text import plain
from .audit import Audit, Audited
from .causes import Cause, Known, State, version

_BY_CPU = "* costs on affected CPUs only; kerndrift audit on the machine itself tells"
_LONGEST_LABEL = 9
_MOST_NAMED = 6


def _name(cause: Cause, kernels: Sequence[Audited]) -> str:
    """Return the cause's name, starred where the CPU has yet to have its say."""
    unsettled = any(k.causes[cause.name] == cause.costs_when and not k.booted for k in kernels)
    return cause.name + "*" * (cause.by_cpu and unsettled)


def _print_one(out: Console, kernel: Audited, known: Known) -> None:
    costly = [cause for cause in known.causes if kernel.causes[cause.name] == cause.costs_when]
    unknown = [cause.name for cause in known.causes if kernel.causes[cause.name] == "unknown"]
    release = f" (Linux {kernel.release})" * bool(kernel.release)
    paragraph(out, f"{kernel.name}{release} has {len(costly)} of {len(known.causes)} known causes")
    if kernel.incomplete:
        paragraph(out, f"Its Kconfig is incomplete, so {len(unknown)} more are unknown.")
    if costly:
        rows = [(_name(c, [kernel]), c.costs_when, c.config, c.paper) for c in costly]
        out.print()
        print_rows(out, rows, ("cause", "is", "removed by", "in the paper"))
    if any(_name(cause, [kernel]) != cause.name for cause in costly):
        out.print()
        paragraph(out, _BY_CPU)

    free = [
        cause.name + " (on)" * (cause.costs_when == "off")
        for cause in known.causes
        if cause not in costly and cause.name not in unknown
    ]
    section(out, "Costing nothing", [", ".join(free)] if free else [])
    by_reason = grouped((kernel.evidence[name], name) for name in unknown)
    section(out, "Unknown", (f"{', '.join(names)}: {why}" for why, names in by_reason.items()))


def _labels(kernels: Sequence[Audited]) -> dict[str, str]:
    """Return a heading for each kernel: the least of its version that sets it apart."""
    for length in (2, 3):
        short = [".".join(map(str, version(k.release)[:length])) for k in kernels]
        if len(set(short)) == len(short):
            break
    return {
        kernel.name: text
        if 0 < len(text) <= _LONGEST_LABEL and short.count(text) == 1 and not kernel.configs
        else f"[{place}]"
        for place, (kernel, text) in enumerate(zip(kernels, short, strict=True), 1)
    }


def _mark(state: State, costs_when: str) -> Text:
    if state == "unknown":
        return Text("?", style="yellow")
    return Text(state, style="bold red") if state == costs_when else Text(".", style="dim")


def _is_next(base: Audited, new: Audited) -> bool:
    """Tell whether no major version lies between the two, where a change could have come."""
    old, fresh = version(base.release)[:2], version(new.release)[:2]
    return not old or not fresh or fresh in (old, (old[0], old[1] + 1))


def _changes(audit: Audit, known: Known, labels: dict[str, str]) -> Iterator[str]:
    names = list(labels)
    costs_when = {cause.name: cause.costs_when for cause in known.causes}
    groups: dict[tuple[str, str, bool], list[str]] = defaultdict(list)
    for step in audit.changes:
        came = step.state == costs_when[step.cause]
        absence = "the lack of " * (costs_when[step.cause] == "off")
        groups[step.base, step.new, came].append(absence + step.cause)
    for (base, new, came), causes in groups.items():
        first, last = names.index(base), names.index(new)
        next_to = last - first == 1 and _is_next(audit.kernels[first], audit.kernels[last])
        when = f"in {labels[new]}" if next_to else f"between {labels[base]} and {labels[new]}"
        yield f"{'came' if came else 'went'} {when}: {', '.join(causes)}"


def _print_timeline(out: Console, audit: Audit, known: Known, labels: dict[str, str]) -> None:
    kernels = audit.kernels
    columns = [[Text("cause"), *(Text(_name(cause, kernels)) for cause in known.causes)]]
    for kernel in kernels:
        marks = (_mark(kernel.causes[cause.name], cause.costs_when) for cause in known.causes)
        columns.append([plain(labels[kernel.name]), *marks])
    paragraph(out, f"Known causes of slowdown in {len(kernels)} kernels, oldest first")
    print_columns(out, columns)
    out.print()
    paragraph(out, "on, off: the state that costs; . the other state; ? unknown")
    if any(_name(cause, kernels) != cause.name for cause in known.causes):
        paragraph(out, _BY_CPU)
    for name, label in labels.items():
        if label.startswith("["):
            paragraph(out, f"{label} is {name}")
    section(out, "Changes", list(_changes(audit, known, labels)) or ["none that can be told"])
    remedies = [
        cause.config
        for cause in known.causes
        if any(kernel.causes[cause.name] == cause.costs_when for kernel in kernels)
    ]
    section(out, "Configs that remove them", [", ".join(remedies)] if remedies else [])


def _where(kernels: Sequence[Audited], labels: dict[str, str]) -> str:
    if len(kernels) == len(labels) > _MOST_NAMED:
        return "every kernel"
    return ", ".join(labels[kernel.name] for kernel in kernels)


def _debug(kernels: Sequence[Audited], known: Known, labels: dict[str, str]) -> Iterator[str]:
    for option in known.debug:
        if having := [kernel for kernel in kernels if option.name in kernel.debug]:
            where = f" in {_where(having, labels)}" * (len(kernels) > 1)
            yield f"{option.name}{where} ({having[-1].evidence[option.name]}) slows {option.slows}"


def _notes(kernels: Sequence[Audited], labels: dict[str, str]) -> Iterator[str]:
    for note in dict.fromkeys(note for kernel in kernels for note in kernel.notes):
        having = [kernel for kernel in kernels if note in kernel.notes]
        yield f"{_where(having, labels) if len(kernels) > 1 else having[0].name}: {note}"


def print_audit(out: Console, audit: Audit, known: Known) -> None:
    kernels, labels = audit.kernels, _labels(audit.kernels)
    if len(kernels) == 1:
        _print_one(out, kernels[0], known)
    else:
        _print_timeline(out, audit, known, labels)
    none = "none found"
    if any(kernel.incomplete for kernel in kernels):
        none += ", but an incomplete Kconfig may hide some"
    section(out, "Debug options left on", list(_debug(kernels, known, labels)) or [none])
    section(out, "Notes", _notes(kernels, labels))
