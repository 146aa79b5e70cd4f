"""A run's figures, worked out from its files with none of kerndrift's code."""

import gzip
import json
import math
import re
import tomllib
from collections import Counter
from statistics import geometric_mean, median_low

from support.tool import ROOT

_MODEL = tomllib.loads((ROOT / "configs/models/haswell.toml").read_text())
GHZ = _MODEL["ghz"]
NS = {name: weight["cycles"] / GHZ for name, weight in _MODEL["weights"].items()}
NS |= {"instructions": NS["instruction"], "user_instructions": NS["instruction"], "waited": 1}
_NUMBER = r"(?<![\w.:=@+-])[-+]?(?:\d[\d,]*(?:\.\d+)?|\.\d+)[%kMGx]?(?!\w|[.,]\d)"
_SCALES = {"%": 0.01, "k": 1e3, "M": 1e6, "G": 1e9}


def numbers(text):
    """Return those that stand alone, and so are no part of a name."""
    return [found.rstrip(",") for found in re.findall(_NUMBER, text)]


def shows(text, value, slack=0):
    """Whether a number in print is this value, rounded to as many digits."""
    digits, scale = text.rstrip("%kMGx").replace(",", ""), _SCALES.get(text[-1], 1)
    # The smallest change is printed as .01%, and never as zero.
    half = 0.5 * 10 ** -len(digits.partition(".")[2]) * scale * (2 if digits[1:] == ".01" else 1)
    is_zero_signed = digits[0] in "+-" and not float(digits)
    shown = float(digits) * scale - (text[-1] == "x")
    return not is_zero_signed and abs(shown - value) <= half * 1.0001 + slack


def agree(text, *values, slack=0):
    found = numbers(text)
    assert len(found) == len(values), (text, values)
    assert all(shows(*pair, slack) for pair in zip(found, values, strict=True)), (text, values)


def _label(result):
    size = f"={result['size']}" * result["swept"]
    return result["name"] + size + f"@{result['workers']}" * bool(result["workers"])


def weighed(result):
    """Return the nanoseconds of all that a result counted."""
    counts = {name: one["value"] for name, one in result["metrics"].items()} | result["events"]
    return {name: count * NS[name] for name, count in counts.items() if name in NS}


def figure_of(result, metric):
    if metric == "modelled":
        return math.fsum(weighed(result).values())
    if metric in ("median", "mean", "p99"):
        return result["metrics"].get("time", {}).get(metric)
    return result["metrics"].get(metric, {}).get("value")


class Stored:
    def __init__(self, folder):
        self.folder = folder
        self.lock = json.loads((folder / "run.json").read_text())
        self.variants = [variant["name"] for variant in self.lock["variants"]]
        boots = (json.loads(path.read_text()) for path in folder.glob("boots/*.boot.json"))
        self.boots = sorted(boots, key=lambda boot: boot["request"]["seed"])

    def _pairs(self, variant, label):
        own = (boot for boot in self.boots if boot["request"]["variant"]["name"] == variant)
        every = ((boot, result) for boot in own for result in boot["benchmarks"])
        return [(b, r) for b, r in every if r["status"] == "ok" and _label(r) == label]

    def results(self, variant, label):
        return [result for _, result in self._pairs(variant, label)]

    def metric(self, variant, view):
        """Return the one that a view of the page stands for."""
        if view not in ("headline", "primary"):
            return view
        own = {"headline": "modelled", "primary": "instructions"}[view]
        return "time" if variant == "running" else own

    def each_boot(self, variant, label, metric):
        values = (figure_of(result, metric) for result in self.results(variant, label))
        return sorted(value for value in values if value is not None)

    def level(self, variant, label, metric):
        values = self.each_boot(variant, label, metric)
        middle = geometric_mean if variant == "running" else median_low
        return middle(values) if values else None

    def middle(self, variant, label, metric):
        """Return the boot and the result whose figure is the middle one."""
        ranked = sorted(self._pairs(variant, label), key=lambda pair: figure_of(pair[1], metric))
        return ranked[(len(ranked) - 1) // 2]

    def functions(self, variant, label):
        """Return the instructions per operation of each function, leaving out its callees."""
        boot, result = self.middle(variant, label, "instructions")
        packed = (self.folder / "boots" / boot["artifacts"]["profile"]).read_bytes()
        totals = Counter()
        for _, name, in_kernel, count, *_ in json.loads(gzip.decompress(packed))["benchmarks"][
            label
        ]["nodes"]:
            plain = name.partition(".")[0].removesuffix("_noprof")
            totals[plain + " [user]" * (not in_kernel and plain[0] != "[")] += (
                count / result["batch"]
            )
        return totals
