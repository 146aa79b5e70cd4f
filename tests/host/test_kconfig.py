"""Kconfig files that are compressed, or cut short."""

import bz2
import gzip
import lzma
import random
from dataclasses import replace

import pytest
import zstandard

from kerndrift.kernels import Options, sources, store
from kerndrift.run import applicability
from kerndrift.spec import causes
from kerndrift_analysis.audit import audit
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.compare.verdicts import Cell
from kerndrift_analysis.explain import explanation
from kerndrift_analysis.formats import kconfig
from kerndrift_analysis.formats.records import Kernel, Lock, Variant
from kerndrift_analysis.formats.runs import Run
from kerndrift_analysis.report import settings

PACKERS = {"gz": gzip.compress, "xz": lzma.compress, "bz2": bz2.compress, "zst": zstandard.compress}
MENUS = {
    "General setup": "AUDIT=y AUDITSYSCALL=y HAVE_ARCH_AUDITSYSCALL=y MEMCG=y",
    "Processor type and features": "TRANSPARENT_HUGEPAGE=y RETPOLINE=y HZ=1000 CMDLINE_BOOL=y "
    'CMDLINE="audit=1,quiet"',
    "Security options": "PAGE_TABLE_ISOLATION=y HARDENED_USERCOPY=y",
    "Kernel hacking": "DEBUG_FS=y KASAN=y IO_DELAY_0X80=y DEBUG_ENTRY=y UNWINDER_ORC=y",
    "Library routines": "CRC32=y HAS_IOMEM=y",
}


def made(release, order, first="X86=y"):
    def lines(options):
        return "".join(f"CONFIG_{word.replace(',', ' ')}\n" for word in options.split())

    header = (
        f"Automatically generated file; DO NOT EDIT.\n# Linux/x86 {release} Kernel Configuration"
    )
    menus = (
        f"\n#\n# {name}\n#\n{lines(MENUS[name])}" for name in map(list(MENUS).__getitem__, order)
    )
    return f"#\n# {header}\n#\n{lines(first)}{''.join(menus)}"


# Before 5.2 no menu has an end mark, and before 4.19 they come in another order.
OLD = made("4.14.15", (0, 1, 3, 2, 4))
MIDDLE = made("4.19.1", (0, 1, 2, 4, 3), "GCC_VERSION=80300 X86=y")


@pytest.fixture(scope="module")
def real(kernels):
    return [store.kconfig(sources.resolve(name, Options())[0]) for name in kernels]


def audited(text):
    return audit.audit([audit.described("it", text)], causes.known()).kernels[0]


def check_cuts(text, ends):
    whole, options = audited(text), kconfig.parse(text)
    assert not whole.incomplete
    for end in ends:
        cut = audited(text[:end])
        assert kconfig.parse(text[:end]).items() <= options.items(), end
        assert all(state in ("unknown", whole.causes[c]) for c, state in cut.causes.items()), end
        assert cut.incomplete or cut.debug == whole.debug, end


@pytest.mark.parametrize("text", [OLD, MIDDLE], ids=["4.14", "4.19"])
def test_no_cut_of_an_old_config_gives_a_wrong_state(text):
    assert audited(text).causes["audit"] == "on"
    check_cuts(text, range(len(text)))


def test_no_cut_of_a_real_config_gives_a_wrong_state(real):
    chance = random.Random(1)
    for text in real:
        # Most causes are near the start, and the debug options near the end.
        ends = [chance.randrange(30_000) for _ in range(40)]
        ends += [chance.randrange(len(text)) for _ in range(10)]
        ends += [len(text) - chance.randrange(10_000) for _ in range(10)]
        check_cuts(text, [*ends, *(text.rfind("\n", 0, end) + 1 for end in ends)])


def test_a_whole_config_is_whole_however_it_was_filtered(real):
    for text in (*real, OLD, MIDDLE):
        lines = text.splitlines(keepends=True)
        for form in (
            text.rstrip(),
            text + "CONFIG_NR_CPUS=4",
            "".join(sorted(lines)),
            "".join(line for line in lines if "CONFIG_" in line),
            "".join(line for line in lines if not line.startswith("#")),
        ):
            assert not kconfig.is_incomplete(form)
        assert kconfig.is_incomplete(text[text.index("# General setup") + 16 :])


def test_a_fragment_is_not_called_incomplete():
    found = audited("# General setup\nCONFIG_USERFAULTFD=y\nCONFIG_HZ=100")
    assert not found.incomplete and "fragment" in found.notes[0]
    assert (found.causes["userfaultfd"], found.causes["kpti"]) == ("on", "unknown")


@pytest.mark.parametrize("last", ["", "CONF", "CONFIG_RETPOLINE=", "# CONFIG_RETPOLINE is no"])
def test_audit_says_that_a_config_is_incomplete(kerndrift, last):
    (kerndrift.folder / "cut").write_text(OLD[: OLD.index("CONFIG_RETPOLINE")] + last)
    (kernel,) = kerndrift.json("audit", "cut")["kernels"]
    assert kernel["incomplete"] and kernel["causes"]["memcg"] == "on"
    assert kernel["causes"]["kpti"] == kernel["causes"]["retpoline"] == "unknown"
    assert "Its Kconfig is incomplete" in kerndrift("audit", "cut").stdout


def test_no_other_reader_takes_what_was_cut_off_for_absent(monkeypatch):
    cut = OLD[: OLD.index("CONFIG_RETPOLINE")]
    variant = Variant(name="a", target="count", kernel=Kernel(name="a", sha256="cut"))
    side = Side.of(Run(Lock(variants=(variant,), benchmarks=()), ()), variant)
    other = replace(side, variant=Variant(name="b", target="count"))
    cell = Cell(benchmark="getpid", base="a", new="b")
    found, _ = explanation.explain(cell, side, other, None, [cut, OLD])
    assert found.kconfig is None and "the Kconfig of a is incomplete" in found.notes[0]
    shown = settings.options(settings.subjects([side, other], [cut, OLD]))
    assert (shown.known, shown.values) == ([False, True], {})
    monkeypatch.setattr(store, "kconfig", lambda kernel: cut)
    assert applicability.options_of(variant.kernel) is None


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_config_reads_as_the_plain_one(kerndrift, suffix):
    (folder := kerndrift.folder / "boot").mkdir()
    packed = PACKERS[suffix](OLD.encode())
    (folder / f"amd64.{suffix}").write_bytes(packed)
    for name in ("boot", f"boot/amd64.{suffix}"):
        (kernel,) = kerndrift.json("audit", name)["kernels"]
        assert (kernel["causes"], kernel["incomplete"]) == (audited(OLD).causes, False)
    (folder / f"config.{suffix}").write_bytes(packed[:-30] + bytes(30))
    assert "data is damaged" in kerndrift.refusal("audit", f"boot/config.{suffix}")
    (folder / f"config.{suffix}").write_bytes(PACKERS[suffix](OLD.encode() + b"\n" * (5 << 20)))
    assert "too large once unpacked" in kerndrift.refusal("audit", f"boot/config.{suffix}")
