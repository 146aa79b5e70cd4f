"""kerndrift audit, and the rules that tell which known causes a kernel has."""

import gzip
import os
import re

import pytest

from kerndrift.spec import causes
from kerndrift_analysis.audit.causes import System, judge, state
from kerndrift_analysis.formats import kconfig
from kerndrift_analysis.formats.records import Environment

CAUSES = {cause.name: cause for cause in causes.load()}
CEILING = "/sys/kernel/debug/x86/tlb_single_page_flush_ceiling"


def lines(options):
    """Spell out `A !B C=1`."""
    return "".join(
        f"# CONFIG_{word[1:]} is not set\n"
        if word[0] == "!"
        else f"CONFIG_{word}{'' if '=' in word else '=y'}\n"
        for word in options.split()
    )


def parsed(options):
    return kconfig.by_current_name(lines(options))


def write(path, release, options, arch="x86"):
    header = f"#\n# Linux/{arch} {release} Kernel Configuration\n#\n" if release else ""
    # What a whole config has, as one that is cut short does not.
    data = (header + lines(options) + lines("HAS_IOMEM") * bool(release)).encode()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


@pytest.fixture
def series(tmp_path):
    folder = tmp_path / "series"
    write(folder / "config-3.10", "3.10.10", "MEMCG CONTEXT_TRACKING CONTEXT_TRACKING_FORCE")
    write(folder / "config-3.11.gz", "3.11.6", "MEMCG CONTEXT_TRACKING !CONTEXT_TRACKING_FORCE")
    write(folder / "config-3.9", "3.9.8", "MEMCG CONTEXT_TRACKING")
    write(folder / "config-4.14", "4.14.15", "MEMCG PAGE_TABLE_ISOLATION RETPOLINE KASAN")
    (folder / "README").write_text("Configs of four kernels.\n")
    return folder


def test_the_papers_causes_come_first_and_every_pattern_compiles():
    assert [bool(cause.paper) for cause in causes.load()] == [i < 11 for i in range(len(CAUSES))]
    for entry in (*causes.load(), *causes.known().debug):
        for rule in entry.rules:
            for pattern in (rule.matches, *rule.parameters):
                re.compile(pattern)


@pytest.mark.parametrize(
    ("cause", "options", "cmdline", "release", "expected"),
    [
        ("kpti", "PAGE_TABLE_ISOLATION", "", "4.14", "on"),
        ("kpti", "MITIGATION_PAGE_TABLE_ISOLATION", "mitigations=off", "6.12", "off"),
        ("kpti", "PAGE_TABLE_ISOLATION", "pti=off pti=on", "6.1", "on"),
        ("kpti", "PAGE_TABLE_ISOLATION", "quiet -- nopti", "6.1", "on"),
        ("kpti", "PAGE_TABLE_ISOLATION", "pti=on mitigations=off", "6.1", "unknown"),
        ("kpti", 'PAGE_TABLE_ISOLATION CMDLINE="nopti"', "", "6.1", "off"),
        ("kpti", 'PAGE_TABLE_ISOLATION CMDLINE="ro" CMDLINE_OVERRIDE', "nopti", "6.1", "on"),
        ("kpti", "!PAGE_TABLE_ISOLATION", "pti=on", "6.1", "off"),
        ("kpti", None, "", "6.1", "unknown"),
        ("kpti", None, "nopti", "6.1", "off"),
        ("retpoline", "RETPOLINE", "spectre-v2=off", "6.1", "off"),
        ("retpoline", "MITIGATION_RETPOLINE !MITIGATION_SPECTRE_V2", "", "6.12", "off"),
        ("hardened-usercopy", "HARDENED_USERCOPY", "hardened_usercopy=off", "6.1", "off"),
        ("hardened-usercopy", "HARDENED_USERCOPY", "hardened_usercopy=off", "4.14", "on"),
        ("hardened-usercopy", "HARDENED_USERCOPY !HARDENED_USERCOPY_DEFAULT_ON", "", "7.0", "off"),
        ("fault-around", None, "", "3.9", "off"),
        ("fault-around", None, "", "3.15", "on"),
        ("fault-around", "SMP", "", "", "unknown"),
        ("memcg", "CGROUP_MEM_RES_CTLR", "", "3.2", "on"),
        ("memcg", "MEMCG", "cgroup_disable=io,memory cgroup_disable=cpu", "6.1", "off"),
        ("thp-always", "TRANSPARENT_HUGEPAGE", "transparent_hugepage=always", "6.1", "on"),
        ("thp-always", "!TRANSPARENT_HUGEPAGE", "transparent_hugepage=always", "6.1", "off"),
        ("forced-context-tracking", "CONTEXT_TRACKING_USER_FORCE", "", "6.1", "on"),
        ("low-tlb-ceiling", None, "", "3.13.11", "on"),
        ("missing-idle-states", "INTEL_IDLE", "", "3.8", "on"),
        ("missing-idle-states", "INTEL_IDLE", "", "3.10", "off"),
        ("return-thunks", "RETHUNK CPU_SRSO", "retbleed=off", "6.1", "unknown"),
        ("return-thunks", "RETHUNK CPU_SRSO", "retbleed=off spec_rstack_overflow=off", "", "off"),
        ("buffer-clearing", "RETPOLINE", "", "4.19.100", "unknown"),
        ("stack-offset", "!RANDOMIZE_KSTACK_OFFSET", "randomize_kstack_offset=on", "6.1", "off"),
        ("init-on-alloc", "!INIT_ON_ALLOC_DEFAULT_ON", "init_on_alloc=1", "6.1", "on"),
        ("audit", "AUDIT AUDITSYSCALL", "", "6.1", "off"),
        ("audit", "AUDIT AUDITSYSCALL", "audit=1", "6.1", "on"),
        ("full-preemption", "PREEMPT_DYNAMIC PREEMPT_VOLUNTARY", "preempt=full", "6.1", "on"),
        ("full-preemption", "PREEMPT_VOLUNTARY", "preempt=full", "6.1", "off"),
        ("full-preemption", "PREEMPT_DYNAMIC PREEMPT_LAZY", "preempt=voluntary", "7.0", "on"),
    ],
)
def test_state(cause, options, cmdline, release, expected):
    assert state(CAUSES[cause], options and parsed(options), cmdline, release) == expected


def test_what_a_booted_kernel_reports_overrides_its_kconfig():
    options = parsed("PAGE_TABLE_ISOLATION RETPOLINE TRANSPARENT_HUGEPAGE_ALWAYS RETHUNK MEMCG")
    booted = Environment(
        cmdline="cgroup_disable=memory",
        cpu_flags="fpu pcid",
        thp="madvise",
        mitigations={
            "spectre_v2": "Mitigation: Enhanced IBRS; BHI: Retpoline",
            "retbleed": "Not affected",
            "mds": "Vulnerable: Clear CPU buffers attempted, no microcode",
        },
    )
    for name in ("kpti", "retpoline", "thp-always", "return-thunks", "bhi", "memcg"):
        assert state(CAUSES[name], options, "", "6.1", booted) == "off", name
    assert state(CAUSES["buffer-clearing"], None, "", "", booted) == "on"
    assert state(CAUSES["kpti"], options, "", "6.1", Environment()) == "on"


@pytest.mark.parametrize(("text", "expected"), [("1", "on"), ("33", "off"), ("", "unknown")])
def test_a_running_systems_knob_decides(text, expected):
    system = System(options=parsed("DEBUG_FS"), release="6.1", files={CEILING: text}, running=True)
    assert judge(CAUSES["low-tlb-ceiling"].rules, system).state == expected


def test_a_series_is_sorted_by_version_as_files_and_as_a_folder(kerndrift, series):
    found = kerndrift.json("audit", series)
    assert found == kerndrift.json("audit", *sorted(series.glob("config-*")))
    assert found["format"] == 1
    assert [k["release"] for k in found["kernels"]] == ["3.9.8", "3.10.10", "3.11.6", "4.14.15"]

    def having(cause):
        return [k["release"] for k in found["kernels"] if k["causes"][cause] != "off"]

    assert having("forced-context-tracking") == ["3.10.10"]
    assert having("kpti") == having("retpoline") == ["4.14.15"]
    assert [k["debug"] for k in found["kernels"]] == [
        [],
        ["forced-context-tracking"],
        [],
        ["kasan"],
    ]


def test_the_timeline_says_when_each_cause_came_and_went(kerndrift, series):
    text = kerndrift("audit", series).stdout
    assert re.search(r"^cause +3\.9 +3\.10 +3\.11 +4\.14$", text, re.MULTILINE)
    assert re.search(r"^forced-context-tracking +\. +on +\. +\.$", text, re.MULTILINE)
    assert "came in 3.10: forced-context-tracking" in text
    assert "went in 3.11: forced-context-tracking" in text
    assert "came between 3.11 and 4.14: kpti, retpoline" in text
    assert "(CONFIG_CONTEXT_TRACKING_FORCE=y)" in text
    assert "kasan in 4.14 (CONFIG_KASAN=y) slows" in text


def test_a_long_series_fits_80_columns(kerndrift, tmp_path):
    for minor in range(41):
        write(tmp_path / "many" / f"config-{minor}", f"4.{minor}.1", "MEMCG")
    text = kerndrift("audit", "many").stdout
    assert max(map(len, text.splitlines())) <= 80
    assert re.findall(r" (4\.\d+)", text) == [f"4.{minor}" for minor in range(41)]


def test_one_kernel_is_shown_with_the_configs_that_remove_its_causes(kerndrift, series):
    text = kerndrift("audit", series / "config-4.14").stdout
    assert re.search(r"^kpti\* +on +no-kpti ", text, re.MULTILINE)
    assert re.search(r"^thp-always +off +thp-always ", text, re.MULTILINE)


def test_a_debug_option_is_flagged_only_while_it_is_active(kerndrift, tmp_path):
    idle = "SLUB_DEBUG DEBUG_PAGEALLOC DEBUG_KMEMLEAK DEBUG_KMEMLEAK_DEFAULT_OFF HAVE_ARCH_KASAN"
    write(tmp_path / "c", "6.1.1", f"{idle} LOCKDEP_SUPPORT DEBUG_OBJECTS_ENABLE_DEFAULT=0")
    found = kerndrift.json("audit", "c", "c,append=slub_debug=FZ debug_pagealloc=on kmemleak=on")
    default, woken = (kernel["debug"] for kernel in found["kernels"])
    assert default == []
    assert woken == ["debug-pagealloc", "slub-debug", "kmemleak"]


def test_what_a_file_does_not_say_is_unknown(kerndrift, tmp_path):
    write(tmp_path / "config-3.12.1-generic", "", "RETPOLINE !USERFAULTFD")
    write(tmp_path / "arm", "6.1.1", "MEMCG", arch="arm64")
    write(tmp_path / "nameless", "", "HAVE_PCI HAS_IOMEM")
    found = kerndrift.json("audit", "nameless", "arm", "config-3.12.1-generic")["kernels"]
    fragment, arm, nameless = (kernel["causes"] for kernel in found)
    assert found[0]["release"] == "3.12.1"
    assert (fragment["userfaultfd"], fragment["memcg"]) == ("off", "unknown")
    assert (arm["memcg"], arm["kpti"]) == ("on", "unknown")
    assert (nameless["memcg"], nameless["fault-around"]) == ("off", "unknown")


def test_an_unbuilt_tree_stands_for_its_config(kerndrift, tmp_path):
    write(tmp_path / "linux" / ".config", "6.1.1", "MEMCG")
    write(tmp_path / "linux" / ".config.old", "6.1.1", "!MEMCG")
    (tmp_path / "linux" / "Makefile").touch()
    assert [k["name"] for k in kerndrift.json("audit", "linux")["kernels"]] == ["linux/.config"]


def test_variants_of_a_real_kernel(kerndrift, kernels):
    name = kernels[0]
    found = kerndrift.json("audit", name, f"{name},no-kpti", f"{name},CONFIG_USERFAULTFD=n")
    default = found["kernels"][0]["causes"]
    assert default["kpti"] == default["retpoline"] == "on"
    assert "unknown" not in default.values()
    steps = [(step["cause"], step["state"]) for step in found["changes"]]
    assert steps == [("kpti", "off"), ("kpti", "on"), ("userfaultfd", "off")]


def test_the_running_system_is_the_default(kerndrift):
    (kernel,) = kerndrift.json("audit")["kernels"]
    assert (kernel["name"], kernel["release"]) == ("running", os.uname().release)
    assert list(kernel["causes"]) == list(CAUSES)


def test_bad_input_is_refused_in_one_line(kerndrift, tmp_path, series):
    (tmp_path / "empty").mkdir()
    (tmp_path / "config.gz").write_bytes((series / "config-3.11.gz").read_bytes()[:30])
    assert "cannot find" in kerndrift.refusal("audit", "nowhere")
    assert "holds no Kconfig file" in kerndrift.refusal("audit", "empty")
    assert "is not a Kconfig file" in kerndrift.refusal("audit", series / "README")
    assert "damaged" in kerndrift.refusal("audit", "config.gz")
    assert "no-kpti" in kerndrift.refusal("audit", f"{series},no-kpit")
    assert "takes no config" in kerndrift.refusal("audit", "running,no-kpti")
