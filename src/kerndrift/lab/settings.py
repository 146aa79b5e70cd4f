"""The table [nightly] of a plan."""

from typing import Annotated

from msgspec import Meta, Struct


class Nightly(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """docs/nightly.md describes each key. None is stored with results: some may be secret."""

    history: Annotated[str, Meta(min_length=1)] = "history"
    reference: str = ""
    base: str = ""
    fetch: bool = False
    threshold: Annotated[float, Meta(ge=0, le=10_000)] = 2.0
    bisect_boots: Annotated[int, Meta(ge=0)] = 400
    bisect_minutes: Annotated[float, Meta(ge=0, le=1e6)] = 180.0
    command: str | tuple[str, ...] = ()
    webhook: str = ""
    webhook_env: str = ""
    announce_timeout: Annotated[float, Meta(gt=0, le=3600)] = 30.0
