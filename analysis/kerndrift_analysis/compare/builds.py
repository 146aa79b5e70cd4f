"""How two kernels were built, where that may cost as much as their code: compiler and Kconfig."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from ..base.errors import InputError
from ..base.text import first
from ..formats import kconfig
from ..formats.runs import kconfig_path
from .sides import Side

_COMPILER = "CONFIG_CC_VERSION_TEXT"
_LISTED = 12
# These add work to the paths that the benchmarks take, or change the code of every function.
_COSTLY = re.compile(
    r"CONFIG_(MITIGATION_(PAGE_TABLE_ISOLATION|RETPOLINE|RETHUNK|SLS|CALL_DEPTH_TRACKING)|"
    r"CPU_MITIGATIONS|HARDENED_USERCOPY(_DEFAULT_ON)?|FORTIFY_SOURCE|LIST_HARDENED|"
    r"INIT_ON_(ALLOC|FREE)_DEFAULT_ON|INIT_STACK_ALL_(ZERO|PATTERN)|ZERO_CALL_USED_REGS|"
    r"STACKPROTECTOR(_STRONG)?|RANDOMIZE_KSTACK_OFFSET_DEFAULT|(GCC_PLUGIN_STACKLEAK|KSTACK_ERASE)|"
    r"SLAB_FREELIST_(RANDOM|HARDENED)|RANDOM_KMALLOC_CACHES|SLUB_(DEBUG_ON|TINY)|PAGE_TABLE_CHECK_ENFORCED|"
    r"X86_KERNEL_IBT|CFI(_CLANG)?|LTO_CLANG|CC_OPTIMIZE_FOR_SIZE|FRAME_POINTER|FUNCTION_TRACER|"
    r"JUMP_LABEL|PARAVIRT_XXL|SMP|NUMA|HZ|NO_HZ_FULL|PREEMPT(_(NONE|VOLUNTARY|LAZY|RT|DYNAMIC))?|"
    r"CONTEXT_TRACKING_USER_FORCE|IRQ_TIME_ACCOUNTING|PSI|MEMCG|USERFAULTFD|PER_VMA_LOCK|"
    r"LRU_GEN_ENABLED|TRANSPARENT_HUGEPAGE(_ALWAYS)?|MEM_ALLOC_PROFILING|AUDITSYSCALL|BPF_LSM|"
    r"DEBUG_(VM|LIST|SG|PREEMPT|MUTEXES|SPINLOCK|OBJECTS|ATOMIC_SLEEP|PAGEALLOC|KMEMLEAK|ENTRY)|"
    r"KASAN|KCSAN|KMSAN|UBSAN|KCOV|LOCKDEP|PROVE_LOCKING|LOCK_STAT|GCOV_PROFILE_ALL)"
)


@functools.lru_cache(maxsize=128)
def _read(path: Path) -> dict[str, str] | None:
    try:
        text = kconfig.read(path)
    except InputError:
        return None
    if kconfig.is_incomplete(text):
        return None
    options = kconfig.by_current_name(text).items()
    return {name: value for name, value in options if name == _COMPILER or _COSTLY.fullmatch(name)}


def _options(side: Side) -> dict[str, str] | None:
    kernel, folder = side.variant.kernel, side.run.folder
    path = kconfig_path(folder, kernel) if kernel and folder else None
    return _read(path) if path and path.is_file() else None


def compiler(side: Side) -> str:
    """Return its name and version, such as `gcc 14.2.0`, or "" if no source names it."""
    kernel = side.variant.kernel
    text = side.environments[0].compiler if side.environments else ""
    text = text or (kernel.build.compiler if kernel and kernel.build else "")
    text = text or (_options(side) or {}).get(_COMPILER, "").strip('"')
    # The brackets hold the distribution's own version.
    bare = re.sub(r"\(.*?\)", "", text)
    family, version = re.search("clang|gcc", text.lower()), re.search(r" (\d+\.\d[\d.]*)", bare)
    return f"{family[0]} {version[1]}" if family and version else text


def differences(base: Side, new: Side) -> Iterator[str]:
    if len({compiler(base), compiler(new)} - {""}) > 1:
        yield (
            f"built by different compilers, {compiler(base)} and {compiler(new)}, which may be "
            "the cause of a change"
        )
    asked = {*base.variant.configs} ^ {*new.variant.configs}
    old, fresh = _options(base), _options(new)
    if old is None or fresh is None or any(c.kconfig or c.base for c in asked):
        return
    changed = [
        f"{name} ({old.get(name, 'absent')} to {fresh.get(name, 'absent')})"
        for name in kconfig.differing([old, fresh])
        if name != _COMPILER
    ]
    if changed:
        yield f"Kconfig options that are known to cost differ too: {first(changed, _LISTED)}"
