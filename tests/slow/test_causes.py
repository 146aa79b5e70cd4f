"""The patches that remove known causes, in kernels that are built with them."""

import pytest

from kerndrift.host.paths import cache_dir
from kerndrift.kernels import Options
from kerndrift.kernels.sources import debian


@pytest.mark.xdist_group("building")
def test_the_patches_remove_thunks_and_checks(kerndrift):
    lines = debian.lines(Options())
    kernel = f"debian:{'6.1' if '6.1' in lines else lines[0]}"
    kerndrift.env["XDG_CACHE_HOME"] = str(cache_dir().parent)  # Earlier builds may be reused.
    direct = kerndrift.json("explain", "big-poll", kernel, f"{kernel},poll-direct-calls")
    thunks = direct["events"]["indirect_thunk"]
    assert thunks["base"] - thunks["new"] >= 1000
    once = kerndrift.json("explain", "poll", kernel, f"{kernel},poll-usercopy-once")
    (check,) = (row for row in once["functions"] if row["name"] == "__check_object_size")
    assert check["base"] > check["new"] == 0
