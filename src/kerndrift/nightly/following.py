"""What the names of a plan mean tonight, and which kernels go beside them."""

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec import structs

from kerndrift_analysis.base.errors import InputError, WorkError
from kerndrift_analysis.formats.nights import Measured, Night, Series
from kerndrift_analysis.formats.records import Kernel, Lock, Variant

from .. import targets
from ..host.paths import tethered
from ..kernels import Options
from ..kernels.build.repo import environment, open_repo
from ..kernels.mirror import MirrorUnusable, PackageGone, package_index
from ..kernels.sources import git
from ..run import resolve, variants
from ..spec import configs
from ..spec.plan import Plan

_FETCH_SECONDS = 3600


def kernel_names(plan: Plan) -> list[str]:
    return [configs.split_variant(text)[0] for text in (*plan.kernels, *plan.variants)]


def check(plan: Plan) -> None:
    """Refuse a plan that no night could carry out."""
    resolve.bare_lock(plan)
    for text in plan.configs:
        configs.parse(text)
    for text in plan.append:
        configs.appended(text)
    settings, names = plan.nightly, kernel_names(plan)
    if not targets.get(plan.target).boots_kernels:
        raise InputError(
            f"a night boots a reference kernel too. Set target to another than {plan.target}."
        )
    if not names:
        raise InputError('the plan follows no kernel. Add some, as kernels = ["debian:6.12"].')
    for name in (*names, settings.reference):
        if name.startswith("git:") and name.endswith(f"@{git.WORKTREE}"):
            raise InputError(f"{name} has no place in history. Name a branch or a commit.")
    variants.require_single(settings.reference)
    if configs.split_variant(settings.reference)[1]:
        raise InputError("the reference takes the configs of the plan. Name only its kernel.")
    if (settings.base or settings.fetch) and not any(name.startswith("git:") for name in names):
        key = "base" if settings.base else "fetch"
        raise InputError(f"{key} in [nightly] is for git branches. Follow one, or remove that key.")


def pinned(variant: Variant) -> str:
    """Return a name that resolves to this image with these configs again."""
    assert variant.kernel
    return ",".join([variant.kernel.pinned, *(c.file or c.name for c in variant.configs)])


def _fetch(path: str) -> None:
    repo = open_repo(path)
    try:
        done = subprocess.run(
            tethered("git", "-C", str(repo.path), "fetch", "--all", "--quiet"),
            env=environment() | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_FETCH_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise WorkError("git fetch took over an hour. Run it there by hand.") from error
    if done.returncode:
        problem = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise WorkError(f"git fetch failed ({problem}). Run it there by hand.")


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)


@dataclass
class Tonight:
    """Resolves each followed name by itself, so that one that fails costs only its own series."""

    plan: Plan
    options: Options
    reference: str
    """A kernel's name. If it is empty, the first kernel that can be had becomes the reference."""
    target: str
    first: bool
    """On a history's first night somebody is watching, and a bad name is most likely a typo."""
    lock: Lock | None = None
    series: list[Series] = field(default_factory=list)
    """These hold only names so far."""
    failures: list[str] = field(default_factory=list)
    _variants: dict[str, Variant] = field(default_factory=dict)

    def resolve(self) -> None:
        self._look_for_news()
        if not self.plan.cc:
            names = [*kernel_names(self.plan), self.reference]
            self.options = variants.with_compiler(self.options, names)
        for text in (*self.plan.kernels, *self.plan.variants):
            with self._attempt(text):
                self._follow(text)
        if self.lock:
            # With the reference first, kerndrift compare sets a night's heads against it.
            references = {series.reference.name for series in self.series}
            ordered = sorted(self._variants.values(), key=lambda v: v.name not in references)
            self.lock = structs.replace(self.lock, variants=tuple(ordered))

    @contextmanager
    def _attempt(self, what: str) -> Iterator[None]:
        try:
            yield
        except (InputError, WorkError) as error:
            passing = isinstance(error, WorkError | MirrorUnusable | PackageGone)
            if self.first and not passing:
                raise
            self.failures.append(without_passwords(f"{what}: {error}"))

    def _look_for_news(self) -> None:
        if self.options.offline:
            return
        names = kernel_names(self.plan)
        # Resolving would fall back on the cache, and the lab would follow a dead mirror for ever.
        if any(re.match(r"debian(-source)?:[^-]*$", name) for name in names):
            with self._attempt("no new Debian kernel can be seen"):
                package_index.newer_than(time.time(), self.options)
        branches = [name for name in names if name.startswith("git:") and self.plan.nightly.fetch]
        for path in dict.fromkeys(git.split(name)[0] for name in branches):
            with self._attempt(f"no new commit can be seen in {path}"):
                _fetch(path)

    def _like(self, text: str, kernel: str) -> tuple[Variant, ...]:
        """Resolve `kernel` with all the configs that the plan gives to the followed `text`."""
        named = (kernel + text.removeprefix(configs.split_variant(text)[0]),)
        alone = structs.replace(self.plan, kernels=named, variants=(), target=self.target)
        if text not in self.plan.kernels:
            alone = structs.replace(alone, configs=(), append=())
        lock = resolve.lock_plan(structs.replace(alone, baseline="first"), self.options)
        self.lock, self.target = self.lock or lock, lock.variants[0].target
        for variant in lock.variants:
            self._variants.setdefault(variant.name, variant)
        return lock.variants

    def _base_of(self, head: Kernel) -> str:
        assert head.build
        repo, upstream = open_repo(head.build.repository), self.plan.nightly.base
        if not (fork := repo.merge_base(head.build.commit, repo.commit(upstream))):
            raise InputError(
                f"it shares no history with {upstream}. Correct base in [nightly], or run "
                "git fetch --unshallow."
            )
        return f"git:{repo.path}@{fork}"

    def _follow(self, text: str) -> None:
        name = configs.split_variant(text)[0]
        heads = self._like(text, name)
        head = next(v.kernel for v in heads if v.kernel and not v.kernel.failure)
        rebuilt = bool(self.plan.nightly.base) and name.startswith("git:")
        bases: tuple[Variant, ...] = ()
        references: tuple[Variant, ...] = ()
        if rebuilt:
            with self._attempt(f"the base of {name}"):
                bases = self._like(text, self._base_of(head))
        # A commit of a rebuilt branch would not last: git collects it some weeks later.
        self.reference = self.reference or name_to_keep((bases and bases[0].kernel) or head)
        with self._attempt(f"the reference {self.reference}"):
            references = self._like(text, self.reference)

        def twin(variant: Variant, others: tuple[Variant, ...]) -> Measured:
            own = [config.name for config in variant.configs]
            same = (other.name for other in others if [c.name for c in other.configs] == own)
            return Measured(name=next(same, ""))

        self.series += [
            Series(
                name=variant.name,
                head=Measured(name=variant.name),
                reference=twin(variant, references),
                base=twin(variant, bases) if rebuilt else None,
            )
            for variant in heads
            if variant.name not in (series.name for series in self.series)
        ]


def fragments_of(series: str, night: Night, plan: Plan) -> tuple[str, ...]:
    """Return what a series was built with. One that stands in for Debian's has more than asked."""
    name = series.partition(",")[0]
    pins = (one.head.pinned for one in night.series if f"{one.name},".startswith(f"{name},"))
    heads = [configs.split_variant(pin) for pin in pins if pin.startswith("debian-source:")]
    if not (name.startswith("debian:") and heads):
        return plan.fragments
    recipe = variants.with_recipe(Options(), plan)
    return variants.like_debian(recipe, name, heads[0][0], [own for _, own in heads]).fragments


def name_to_keep(kernel: Kernel) -> str:
    """Return a kernel's pinned name. One built for a Debian name will be built that way again."""
    if kernel.name.startswith("debian:"):
        return kernel.pinned.replace("debian-source:", "debian:")
    return kernel.pinned
