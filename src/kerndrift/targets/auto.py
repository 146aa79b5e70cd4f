"""Target `auto`: kvm where a guest really boots with it, else count."""

from kerndrift_analysis.formats.records import Kernel

from ..host.progress import say
from . import Target


class Auto(Target):
    def settle(self, kernel: Kernel, probe: bool = True) -> str:
        from . import kvm

        if problem := kvm.problem(kernel) if probe else kvm.known_problem():
            say(f"Target count, which measures instructions and not time: {problem}.")
        else:
            say("Target kvm." if problem == "" else "Target kvm, if a trial guest boots with it.")
        return "count" if problem else "kvm"


TARGET = Auto
