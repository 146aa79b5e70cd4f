"""Making a report from results on disk, with what only the driver knows of them."""

import functools
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from kerndrift_analysis import history
from kerndrift_analysis.base.errors import InputError, WorkError
from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.compare import lenses
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.explain.calltree import Symbols
from kerndrift_analysis.formats import kconfig, profiles, runs
from kerndrift_analysis.formats.models import Model
from kerndrift_analysis.formats.nights import NIGHTS_FOLDER, Night, folder_of
from kerndrift_analysis.formats.records import Kernel
from kerndrift_analysis.formats.runs import LOCK_NAME, Run
from kerndrift_analysis.history import regressions
from kerndrift_analysis.report import document, html, mail, markdown
from kerndrift_analysis.report.trends import Trends
from kerndrift_analysis.search.attribution import Attribution
from kerndrift_analysis.search.bisection import Bisection

from ..host.progress import say
from ..kernels import store
from ..spec import causes, models
from . import reproducing

SEARCH_NAME, BISECTION_NAME, ATTRIBUTION_NAME = "search.json", "bisection.json", "attribution.json"
REPORT_NAME = "report.html"
FIGURES = {
    "map": "a run",
    "costs": "a run with configs",
    "sizes": "a run with several sizes of a benchmark",
    "machines": "two runs that share at least two variants",
    "history": "a history",
}


def kconfig_of(folder: Path | None, kernel: Kernel | None) -> str | None:
    if not kernel or not kernel.sha256.isalnum():
        return None
    if folder and (kept := runs.kconfig_path(folder, kernel)).is_file():
        return kconfig.read(kept)
    return store.kconfig(kernel)


@functools.lru_cache(maxsize=64)
def _symbols(sha256: str) -> Symbols:
    kernel = Kernel(name="", sha256=sha256)
    path = store.system_map(kernel) or store.kallsyms(kernel)
    return profiles.function_names(path.read_text(errors="replace") if path else "")


def symbols_of(base: Side, new: Side) -> tuple[Symbols, Symbols]:
    """Return the functions of both kernels, if they are two and are still in the cache."""
    one, other = base.variant.kernel, new.variant.kernel
    if not (one and other) or one.sha256 == other.sha256:
        return frozenset(), frozenset()
    return _symbols(one.sha256), _symbols(other.sha256)


def context(model: Model) -> document.Context:
    read = functools.cache(kconfig_of)
    return document.Context(
        model=model,
        known=causes.known(),
        kconfig=lambda side: read(side.run.folder, side.variant.kernel),
        symbols=symbols_of,
        commands=reproducing.commands,
        words=reproducing.words,
        metric_flags=functools.partial(reproducing.metric_flags, model),
        summary=reproducing.summary,
        repeat=reproducing.repeat,
    )


def _search_in(folder: Path) -> document.Search | None:
    if (folder / BISECTION_NAME).is_file():
        return runs.read_stored(folder / BISECTION_NAME, Bisection)
    # The costs of one kernel's causes go by the same name, and are a plain run.
    if (folder / ATTRIBUTION_NAME).is_file() and (folder / SEARCH_NAME).is_file():
        return runs.read_stored(folder / ATTRIBUTION_NAME, Attribution)
    return None


def _in_order(run: Run, search: document.Search) -> Run:
    """A bisection boots its kernels out of order, so only its ends and its step are shown."""
    if not isinstance(search, Bisection):
        return run
    variants = {variant.name: variant for variant in run.lock.variants}
    names = dict.fromkeys([search.good, search.last_good, search.first_bad, search.bad])
    kept = tuple(variants[name] for name in names if name in variants)
    return Run(structs.replace(run.lock, variants=kept or run.lock.variants), run.boots, run.folder)


def _with_culprit(trends: Trends) -> Trends:
    """Add the regression that was confirmed for its leading finding, and that one's bisection."""
    history, finding = Path(trends.source), trends.leading()
    # A damaged file costs the page a sentence, and no finding.
    with suppress(InputError):
        for known in regressions.load(history).regressions if finding else ():
            shown = ((one.series, one.benchmark, one.night) for one in known.effects)
            if finding and (finding.series, finding.label, finding.night) in shown:
                search = _search_in(history / known.report) if known.report else None
                found = search.explanation if search else None
                is_its = found and found.comparison.label == finding.label
                return replace(trends, culprit=(known, found if is_its else None))
    return trends


def gather(
    paths: Iterable[Path],
    model: str | None = None,
    baseline: str | None = None,
    metric: str | None = None,
) -> tuple[document.Report, str]:
    """Return the report of runs and histories, and the name of the metric that was asked for.

    A history brings its latest night's run.
    """
    loaded: dict[str, Run] = {}
    histories: dict[str, Sequence[Night]] = {}
    for path in paths:
        if not (path / NIGHTS_FOLDER).is_dir():
            loaded[str(path)] = runs.load(path)
            continue
        if not (nights := history.load(path)):
            raise InputError(f"{path} holds no finished night. Let kerndrift nightly finish one.")
        histories[str(path)] = nights
        if ((latest := folder_of(path, nights[-1].name)) / LOCK_NAME).is_file():
            loaded[str(latest)] = runs.load(latest)
    (title, run), *others = loaded.items() or [("", None)]
    search = _search_in(run.folder) if run and run.folder and not (others or histories) else None
    if run and search:
        loaded[title] = _in_order(run, search)
        used = search.explanation and search.explanation.modelled
        model = model or (used.model if used and used.model in models.shipped() else None)
    weights = models.for_runs(model, *loaded.values())
    lens = lenses.named(metric, [*loaded.values()], weights, default="")
    report = document.build(loaded, histories, context(weights), baseline, lens.name)
    past = list(map(_with_culprit, report.histories))
    return replace(report, search=search, histories=past), lens.name


def write_beside(folder: Path, model: Model | None = None, run: Run | None = None) -> bool:
    """Write the report of a run, search or history into its folder. Failing loses no verdict."""
    try:
        if run:
            report = document.build(
                {str(folder): run}, {}, context(model or models.for_runs(None, run))
            )
        else:
            report, _ = gather([folder])
        write_atomically(folder / REPORT_NAME, html.page(report).encode())
    except (InputError, WorkError) as error:
        say(f"No report was written: {error}")
        return False
    say(f"The report is {folder / REPORT_NAME}")
    return True


def laid_out(
    report: document.Report, file_format: str, figure: str, metric: str, briefly: bool = False
) -> bytes:
    if file_format == "mail":
        return mail.text(report, briefly).encode()
    if file_format == "html":
        return html.page(report).encode()
    if file_format == "md":
        return markdown.text(report, metric).encode()
    name = figure or report.figures()[0]
    if name not in report.figures():
        raise InputError(
            f"the figure '{name}' needs {FIGURES[name]}. Name that, or another figure."
        )
    if not figure and (others := report.figures()[1:]):
        say(f"This is the figure {name}. --figure also gives: {', '.join(others)}.")
    from kerndrift_analysis.report import figures

    return figures.draw(report, name, metric, file_format)
