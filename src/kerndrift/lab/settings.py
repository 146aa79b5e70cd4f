"""The table [nightly] of a plan."""

from msgspec import Struct


class Nightly(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    history: str = "history"
