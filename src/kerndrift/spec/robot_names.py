"""Benchmarks as the kernel test robot names them in its reports."""

import difflib
import re
from collections.abc import Collection

STRESSOR = "stress-ng:"
# will-it-scale's tests, by the operation of the set scaling that does most nearly the same.
_WILL_IT_SCALE = {
    "page_fault1": "anon-fault",
    "page_fault": "file-fault",
    "malloc": "mmap",
    "getppid": "getppid",
    "open": "open",
}
_OF_ONE_WORKER = {"context_switch": "context-switch", "sched_yield": "yield", "getppid": "getpid"}


def as_ours(name: str) -> str:
    """Turn stress-ng.brk.ops_per_sec into stress-ng:brk, and leave any other name as it is."""
    found = re.fullmatch(r"stress[-_]?ng[.:/]([\w-]+)(\.[\w%./-]*)?", name, re.IGNORECASE)
    return STRESSOR + found[1].lower().replace("_", "-") if found else name


def hint(name: str, known: Collection[str]) -> str:
    """Return what to measure in place of a name that is no benchmark, if it is the robot's."""
    if re.fullmatch(r"stress[-_]?ng:?", name, re.IGNORECASE):
        return "Name a stressor, as in stress-ng:brk."
    if not re.match(r"will[-_]it[-_]scale|[a-z_]+\d(_processes|_threads)?$", name):
        return ""
    if not (found := re.search(r"([a-z][a-z_]*)(\d)", name.removeprefix("will-it-scale"))):
        return "Add the test from the report, as in will-it-scale.brk1."
    test, stem = (
        found[0],
        found[1].removeprefix("p") if found[1] in ("pread", "pwrite") else found[1],
    )
    operation = _WILL_IT_SCALE.get(test) or _WILL_IT_SCALE.get(stem) or stem.replace("_", "-")
    forms = [form for form in ("processes", "threads") if form[:6] in name] or [
        "processes",
        "threads",
    ]
    nearest = [one for form in forms if (one := f"{operation}-{form}") in known]
    if not nearest and not name.startswith("will"):
        return ""
    alone = _OF_ONE_WORKER.get(stem, operation)
    nearest = nearest or difflib.get_close_matches(alone, sorted(known), n=1, cutoff=0)
    return f"The nearest to will-it-scale's {test} is {' or '.join(nearest)}."
