"""The configs of the known causes: how each fits a kernel, and what it shows on a real one."""

import pytest
from msgspec import structs

from kerndrift.kernels import Options, sources
from kerndrift.run import applicability, variants
from kerndrift.spec import causes, configs
from kerndrift_analysis.audit.causes import System, judge
from kerndrift_analysis.compare.proof import prove
from kerndrift_analysis.formats.records import Build, Environment, Kernel
from support.tool import COUNT, cells

BUILD = Build(repository="r", commit="c", tree="t", compiler="gcc", kconfig_sha256="k")


@pytest.fixture
def kernel_with(monkeypatch):
    def make(*options, build=BUILD):
        monkeypatch.setattr(
            applicability, "options_of", lambda _: {f"CONFIG_{o}": "y" for o in options}
        )
        return Kernel(name="k", sha256="0", release="6.1.0", build=build)

    return make


def test_every_shipped_config_says_what_is_at_stake_and_can_prove_itself():
    for config in configs.shipped():
        assert config.summary, config.name
        assert config.attach or (config.protects and config.gives_up), config.name
        assert config.checks or not config.cmdline, config.name


def test_each_config_removes_its_cause_as_audit_sees_it(kernels):
    both = [sources.resolve(name, Options())[0] for name in reversed(kernels)]
    kernel = next(filter(applicability.options_of, both))
    options = applicability.options_of(kernel)
    for cause in causes.load():
        config = configs.load(cause.config)
        if config.otherwise:
            config = structs.replace(
                config, kconfig=config.otherwise | {"CONFIG_PREEMPT_LAZY": "n"}
            )
        system = System(
            options=options | config.kconfig,
            cmdline=config.cmdline,
            release=kernel.release,
            files=config.knobs,
        )
        assert judge(cause.rules, system).state not in (cause.costs_when, "unknown"), cause.name


def test_a_config_is_built_in_only_where_no_knob_can_do_it(kernel_with):
    change = configs.parse("preempt-full")
    (knob,) = applicability.with_builds(change, kernel_with("PREEMPT_DYNAMIC"))
    assert knob.knobs and not knob.needs_build()
    (built,) = applicability.with_builds(change, kernel_with("PREEMPT_VOLUNTARY"))
    assert built.kconfig["CONFIG_PREEMPT"] == "y" and not built.knobs


def test_no_causes_goes_as_far_as_the_kernel_allows(kernel_with):
    options = ("USERFAULTFD", "MEMCG", "HARDENED_USERCOPY")
    source = kernel_with(*options)
    change = applicability.with_builds(configs.parse("no-causes"), source)
    (config,) = variants.make(source, change, "count", "").configs
    assert config.kconfig == {"CONFIG_USERFAULTFD": "n"}
    assert {"cgroup_disable=memory", "hardened_usercopy=off"} <= set(config.cmdline.split())
    assert "pti=off" not in config.cmdline

    (config, _) = variants.make(source, configs.parse("no-causes,no-memcg"), "count", "").configs
    assert "cgroup_disable" not in config.cmdline

    image = variants.make(
        kernel_with(*options, build=None), configs.parse("no-causes"), "count", ""
    )
    assert not image.unavailable and not image.configs[0].kconfig
    assert any("no-userfaultfd needs a build" in reason for reason in image.configs[0].left_out)


def test_a_parameter_that_the_kernel_ignored_is_no_proof(kernel_with):
    change = configs.parse("no-hardened-usercopy")
    variant = variants.make(kernel_with("HARDENED_USERCOPY"), change, "count", "")
    state = Environment(cmdline="hardened_usercopy=off")
    assert prove(variant, state, Environment()).inapplicable == ""
    ignored = structs.replace(state, ignored="hardened_usercopy=off")
    assert "does not know" in prove(variant, ignored, Environment()).inapplicable


def test_a_config_that_adds_nothing_to_a_baselines_own_says_so(kerndrift, kernels):
    flags = ("--kernel", f"{kernels[0]},no-kpti", "--cmdline", "hardened_usercopy=off")
    flags += ("--config", "normal-tlb-ceiling,no-hardened-usercopy", "--bench", "getpid")
    (cell,) = kerndrift.json(*COUNT, *flags, "--boots", 1)["comparisons"]
    assert cell["verdict"] == "missing" and cell["reason"].count("already") == 2


def test_knobs_parameters_and_blind_spots_on_a_real_kernel(kerndrift, kernels):
    (kerndrift.folder / "typo.toml").write_text(
        'cmdline = "hardend_usercopy=off"\n[[checks]]\nfact = "ignored"\nlacks = "hardend"\n'
        'cannot = "no such parameter"\n'
    )
    names = (
        "no-causes",
        "audit,seccomp",
        "low-tlb-ceiling",
        "no-pcid",
        "no-deep-idle",
        "typo.toml",
    )
    flags = [f"--config={name}" for name in names]
    benchmarks = "getpid,med-pagefault,med-munmap"
    found = cells(
        kerndrift.json(*COUNT, "--kernel", kernels[0], "--bench", benchmarks, "--boots", 2, *flags)
    )
    assert found["med-pagefault", "no-causes"]["change"] < -0.2
    assert found["getpid", "audit,seccomp"]["verdict"] == "slower"
    flushed = found["getpid", "no-pcid"]
    assert flushed["change"] == 0 and flushed["modelled"]["verdict"] == "slower"
    assert "tlb_invalidation" in found["med-munmap", "low-tlb-ceiling"]["modelled"]["events"]
    for name, words in (
        ("low-tlb-ceiling", "are only simulated"),
        ("no-deep-idle", "no idle states"),
        ("typo", "cannot apply: no such parameter"),
    ):
        assert found["getpid", name]["verdict"] == "missing"
        assert words in found["getpid", name]["reason"]
