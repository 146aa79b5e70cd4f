"""`bpf estimate` against Linux's own BPF samples, each counted on its hook in a guest."""

import json

import pytest

from support import bpf_samples
from support.bpf_samples_build import SAMPLES
from support.bpf_samples_paths import LISTING_2

pytestmark = pytest.mark.xdist_group("bpf-samples")

WITH_TAIL_CALLS = ("tracex5", "sockex3")


@pytest.fixture(scope="module")
def rows():
    return bpf_samples.compare()[1]


def of(sample, rows):
    found = [row for row in rows if row.sample == sample]
    assert found
    return found


@pytest.mark.parametrize("sample", WITH_TAIL_CALLS)
def test_a_tail_call_makes_the_worst_case_unknown(rows, sample):
    (row,) = of(sample, rows)
    assert row.worst is None
    assert any("tail" in unknown["reason"] for unknown in row.estimate["unknowns"])
    assert 0 < row.estimate["best"] <= min(row.measured.values())


@pytest.mark.parametrize("sample", [name for name in SAMPLES if name not in WITH_TAIL_CALLS])
def test_every_run_lies_within_the_estimate(rows, sample):
    for row in of(sample, rows):
        assert row.worst is not None, row.estimate["unknowns"]
        for name, instructions in row.measured.items():
            assert 0 < row.estimate["best"] <= instructions <= row.worst, name


def test_the_worst_case_is_near_the_costliest_run(rows):
    assert max(bpf_samples.median_ratios(rows)) <= 3, bpf_samples.table(rows)


def test_a_rare_branch_sets_the_worst_case(rows):
    (row,) = of(LISTING_2, rows)
    common, rare = row.measured["listing2-common"], row.measured["listing2-rare"]
    assert row.estimate["best"] <= common < rare / 100
    assert rare <= row.worst
    path = json.dumps(row.estimate["path"])
    assert "bpf_loop(50" in path and "A common number" not in path
