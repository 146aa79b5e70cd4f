"""What may lie behind a gap: the known causes, and the configs that only one side has."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kerndrift.spec import causes, configs
from kerndrift_analysis.audit.causes import Cause
from kerndrift_analysis.formats.records import Config
from kerndrift_analysis.search.attribution import Untried

from ..points import Point
from .gaps import Pair
from .loop import Move
from .removals import Remover, is_append, may_have

# A config such as no-mitigations explains its whole gap and tells nothing, so the causes that it
# stands for come before it.
_DIFFERS, _BUNDLE, _SHARED = range(3)


def _words(point: Point) -> list[str]:
    return [word for c in point.change if is_append(c) for word in c.cmdline.split()]


def _has(point: Point, config: Config) -> bool:
    if is_append(config):
        return set(config.cmdline.split()) <= set(_words(point))
    return config in point.change


def _only_in(point: Point, other: Point) -> list[Config]:
    own = [c for c in point.change if not is_append(c) and c not in other.change]
    words = [word for word in _words(point) if word not in _words(other)]
    return [*own, configs.appended(" ".join(words))] if words else own


@dataclass
class Candidates:
    remover: Remover
    ends: Pair[Point]
    untried: dict[str, Untried] = field(default_factory=dict)

    def __call__(self, pair: Pair[Point]) -> list[Move[Point]]:
        known = [move for cause in causes.load() if (move := self._of_cause(cause, pair))]
        return [*known, *self._of_configs(pair, known)]

    def _of_cause(self, cause: Cause, pair: Pair[Point]) -> Move[Point] | None:
        if reason := self.remover.blindness(cause, pair[0]):
            self.untried[cause.name] = Untried(cause=cause.name, reason=reason)
            return None
        base, new = (self.remover.without(cause, point) for point in pair)
        if isinstance(base, str) or isinstance(new, str):
            reason, side = (base, 0) if isinstance(base, str) else (str(new), 1)
            variant = "" if base == new else self.ends[side].name
            self.untried[cause.name] = Untried(cause=cause.name, reason=reason, variant=variant)
            return None
        if (base, new) == pair:
            absent = Untried(cause=cause.name, reason="neither side has it", absent=True)
            if pair == self.ends:
                self.untried[cause.name] = absent
            return None
        self.untried.pop(cause.name, None)
        brought = [{c.name for c in point.change} & {*cause.brought_by} for point in pair]
        differs = base == pair[0] or new == pair[1] or brought[0] != brought[1]
        return Move(cause.name, (base, new), _DIFFERS if differs else _SHARED)

    def _of_configs(self, pair: Pair[Point], known: list[Move[Point]]) -> Iterator[Move[Point]]:
        for side, order in ((0, 1), (1, -1)):
            owner, other = pair[::order]
            for config in _only_in(self.ends[side], self.ends[1 - side]):
                # A cause that evens it out speaks for it.
                pairs = [pair, *(move.after for move in known)]
                if any(_has(base, config) == _has(new, config) for base, new in pairs):
                    continue
                if found := self._evened(config, owner, other):
                    first, second = found[0][::order]
                    yield Move(config.name, (first, second), found[1])

    def _evened(self, config: Config, owner: Point, other: Point) -> tuple[Pair[Point], int] | None:
        """Take the config from its owner. If that would bring causes back, give it to both."""
        bare = self._changed(owner, config, wanted=False)
        before, after = (self.remover.unbooted(owner, point.change) for point in (bare, owner))
        removed = [c for c in causes.load() if may_have(before, c) and not may_have(after, c)]
        of_a_cause = any(cause.config == config.name for cause in causes.load())
        if (removed or of_a_cause) and not self.remover.obstacle(config, other):
            contrary = {name for cause in removed for name in cause.brought_by}
            rid = Point(other.kernel, tuple(c for c in other.change if c.name not in contrary))
            given = self._changed(rid, config, wanted=True)
            return (owner, given), _SHARED if of_a_cause else _BUNDLE
        return None if of_a_cause else ((bare, other), _BUNDLE if removed else _DIFFERS)

    def _changed(self, point: Point, config: Config, wanted: bool) -> Point:
        named = [c for c in point.change if not is_append(c) and c != config]
        words = _words(point)
        if is_append(config):
            own = config.cmdline.split()
            words = [word for word in words if word not in own] + own * wanted
        elif wanted:
            named.append(config)
        if words:
            named.append(configs.appended(" ".join(words)))
        return self.remover.point(point.kernel, named)
