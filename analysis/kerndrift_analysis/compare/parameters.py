"""Boot parameters that no check follows, and that show no sign of having done anything."""

from ..formats.records import Environment

# With those that are named as a file in /sys/devices/system/cpu/vulnerabilities is.
_FOR_MITIGATIONS = {
    *("mitigations", "pti", "nopti", "nospectre_v1", "nospectre_v2", "spectre_v2_user"),
    *("spectre_bhi", "spec_store_bypass_disable", "nospec_store_bypass_disable"),
    *("spec_rstack_overflow", "retbleed", "indirect_target_selection", "tsa", "vmscape"),
}


def why_idle(word: str, state: Environment, default: Environment) -> str:
    """Return why this parameter seems to have done nothing, or ""."""
    name = word.partition("=")[0].replace("-", "_")
    if word in default.cmdline.split():
        return f"the kernel is booted with '{word}' anyway"
    if name in _FOR_MITIGATIONS or name in state.mitigations:
        # Some kernels read these before they parse the rest, and then take them for unknown.
        if not state.mitigations or state.mitigations != default.mitigations:
            return ""
        cpu = f"this CPU, {state.cpu}"
        if name in state.mitigations:
            cpu += f", for which {name} is '{state.mitigations[name]}'"
        return f"'{word}' had no effect: it leaves every mitigation as it was on {cpu}"
    if word in state.ignored.split() and state.cpu_flags == default.cpu_flags:
        return f"'{word}' is unknown to this kernel, which passed it on to init. Check its spelling"
    return ""
