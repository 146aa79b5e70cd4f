"""The shipped configs' proofs, on CPUs that no test can boot.

The texts are those of arch/x86/kernel/cpu/bugs.c, in 5.10 and in 7.3.
"""

import pytest

from kerndrift.spec import configs
from kerndrift_analysis.compare.proof import prove
from kerndrift_analysis.formats.records import Environment, Variant

SRSO, ITS = "spec_rstack_overflow", "indirect_target_selection"
EIBRS = "Mitigation: Enhanced IBRS"
ALIGNED = "Mitigation: Aligned branch/return thunks"
NATIVE_ONLY = "Mitigation: Vulnerable, KVM: Not affected"
V2_EIBRS = "Mitigation: Enhanced / Automatic IBRS; IBPB: conditional; BHI: "
V2_RETPOLINES = "Mitigation: Retpolines; IBPB: conditional; BHI: Not affected"
V2_OFF = "Vulnerable; IBPB: disabled; STIBP: disabled; BHI: Vulnerable"
V2_HIDDEN = "Vulnerable: eIBRS with unprivileged eBPF"


def off(text):
    return text, "Vulnerable"


def stays(text):
    return text, text


CASES = {
    "no-return-thunks": [
        ("proven", {"retbleed": stays(EIBRS), ITS: off(ALIGNED)}),
        ("proven", {"retbleed": off("Mitigation: untrained return thunk; SMT vulnerable")}),
        (
            "proven",
            {
                "retbleed": off("Mitigation: untrained return thunk; SMT disabled"),
                SRSO: stays("Mitigation: SMT disabled"),
            },
        ),
        ("proven", {SRSO: off("Mitigation: Safe RET")}),
        ("proven", {SRSO: off("Mitigation: safe RET, no microcode")}),
        ("proven", {SRSO: off("Vulnerable: Safe RET, no microcode")}),
        ("no_effect", {"retbleed": stays(EIBRS)}),
        ("no_effect", {"retbleed": off(EIBRS), ITS: off(NATIVE_ONLY)}),
        ("no_effect", {"retbleed": off("Mitigation: IBRS")}),
        ("no_effect", {SRSO: off("Mitigation: IBPB on VMEXIT only")}),
        ("no_effect", {SRSO: off("Mitigation: Reduced Speculation")}),
        ("no_effect", {SRSO: off("Vulnerable: Microcode, no safe RET")}),
        ("no_effect", {"retbleed": stays("Not affected"), SRSO: stays("Not affected")}),
        ("failure", {"retbleed": stays("Mitigation: Stuffing")}),
        ("failure", {SRSO: stays("Vulnerable: Safe RET, no microcode")}),
    ],
    "no-its": [
        ("proven", {ITS: off(ALIGNED)}),
        ("no_effect", {ITS: off(NATIVE_ONLY)}),
        ("failure", {ITS: stays("Mitigation: Retpolines, Stuffing RSB")}),
    ],
    "no-mitigations": [
        ("proven", {"spectre_v2": (V2_HIDDEN, V2_OFF)}),
        ("failure", {SRSO: stays("Mitigation: safe RET")}),
        ("no_effect", {"spectre_v2": stays(V2_OFF), SRSO: stays("Mitigation: SMT disabled")}),
    ],
    "no-retpoline": [
        ("proven", {"spectre_v2": (V2_RETPOLINES, V2_OFF)}),
        ("no_effect", {"spectre_v2": (V2_EIBRS + "Not affected", V2_OFF)}),
    ],
    "retpoline": [
        ("proven", {"spectre_v2": (V2_EIBRS + "BHI_DIS_S", V2_RETPOLINES)}),
        ("inapplicable", {"spectre_v2": stays("Not affected")}),
    ],
    "return-thunks": [
        ("proven", {"retbleed": (EIBRS, "Mitigation: Stuffing")}),
        ("inapplicable", {"retbleed": off("Not affected"), "spectre_v2": stays("Not affected")}),
    ],
    "no-bhi": [
        ("proven", {"spectre_v2": (V2_EIBRS + "SW loop, KVM: SW loop", V2_EIBRS + "Vulnerable")}),
        ("no_effect", {"spectre_v2": stays(V2_EIBRS + "Not affected")}),
        ("inapplicable", {"spectre_v2": stays(V2_HIDDEN)}),
    ],
}


@pytest.mark.parametrize(
    ("name", "wanted", "files"), [(name, *case) for name in CASES for case in CASES[name]]
)
def test_a_proof_goes_by_what_the_config_switches(name, wanted, files):
    config = configs.load(name)
    default, state = (
        Environment(cpu="Intel", cmdline=line, mitigations={f: files[f][side] for f in files})
        for side, line in enumerate(["", config.cmdline])
    )
    proof = prove(Variant(name=name, target="kvm", configs=(config,)), state, default)
    found = [kind for kind in ("failure", "inapplicable", "no_effect") if getattr(proof, kind)]
    assert (found or ["proven"]) == [wanted]
