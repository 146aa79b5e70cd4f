"""Nights as if they had measured modelled time."""

from collections.abc import Iterable

from msgspec import structs

from ..formats.metrics import MODELLED_NS
from ..formats.nights import Measured, Night


def _of_variant(measured: Measured) -> Measured:
    return structs.replace(measured, figures=measured.figures | measured.modelled)


def in_modelled_time(night: Night) -> Night:
    """What has none, as a timed night or one of an older kerndrift, stays as it is."""
    return structs.replace(
        night,
        units=night.units | dict.fromkeys(night.modelled, MODELLED_NS),
        steps=night.steps | {name: doubt.step for name, doubt in night.modelled.items()},
        series=tuple(
            structs.replace(
                series,
                head=_of_variant(series.head),
                reference=_of_variant(series.reference),
                base=series.base and _of_variant(series.base),
            )
            for series in night.series
        ),
    )


def models_of(nights: Iterable[Night]) -> str:
    """Name the models by which nights have modelled time, or return "" if none has."""
    names = (night.model.split()[0] for night in nights if night.modelled and night.model)
    return " and ".join(dict.fromkeys(names))
