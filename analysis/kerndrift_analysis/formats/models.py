"""A model: one CPU, as a guest that stands for it, what is simulated of it, and its costs."""

from typing import Annotated

from msgspec import Meta, Struct, structs

INSTRUCTION = "instruction"

_Kib = Annotated[int, Meta(ge=1, le=1 << 21)]
_Entries = Annotated[int, Meta(ge=1, le=1 << 16)]


class Geometry(Struct, frozen=True, kw_only=True):
    """docs/reference/models.md says what each is. The limits are the plugin's."""

    l1i_kib: _Kib
    l1d_kib: _Kib
    l2_kib: _Kib
    l3_kib: _Kib
    itlb_entries: _Entries
    dtlb_entries: _Entries
    l2_tlb_entries: _Entries
    address_spaces: Annotated[int, Meta(ge=0, le=16)]
    branch_entries: Annotated[int, Meta(ge=1, le=1 << 20)]
    branch_history: Annotated[int, Meta(ge=17, le=255)]
    return_stack: Annotated[int, Meta(ge=1, le=256)]
    window: _Entries


class Cpu(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """That of a counted guest: all of a model that the counts depend on."""

    name: str = ""
    """Of the shipped model whose guest this is."""
    changes: Annotated[str, Meta(pattern=r"^[\w ,=+.()-]*$")] = ""
    """To QEMU's Haswell, as -cpu takes them."""
    answers: tuple[Annotated[str, Meta(pattern=r"^[0-9a-f]+(:[0-9a-f]+)+$")], ...] = ()
    """Bits of cpuid and of MSRs that the emulator lacks, and the plugin sets."""
    parameters: Annotated[str, Meta(pattern=r"^[\w ,=.-]*$")] = ""
    """Boot parameters that turn off what this CPU does without."""
    geometry: Geometry

    def geometry_under(self, parameters: str) -> Geometry:
        """The emulator has no PCID for a kernel to turn off, so the simulated TLB obeys instead."""
        if "nopcid" in parameters.split():
            return structs.replace(self.geometry, address_spaces=0)
        return self.geometry


class Weight(Struct, frozen=True, kw_only=True):
    cycles: Annotated[float, Meta(ge=0, le=1e9)]
    source: str = ""


class Model(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str = ""
    """By default that of its file."""
    summary: str = ""
    like: str = ""
    """The shipped model that gives whatever this one leaves out."""
    ghz: Annotated[float, Meta(ge=0.01, le=100)] = 2.4
    error: Annotated[float, Meta(ge=0, lt=1)] = 0.5
    """By what share of itself each weight may be off."""
    lacks: tuple[str, ...] = ()
    """What the real CPU has, and the guest cannot be given."""
    cpu: Cpu | None = None
    weights: dict[str, Weight]
    """By `instruction`, or the name of a costly event or a metric. Any other costs nothing."""
