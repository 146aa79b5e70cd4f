"""What a benchmark declares about itself. src/bench/bench.h describes the fields."""

from msgspec import Struct


class Benchmark(Struct, frozen=True, kw_only=True):
    name: str
    set: str
    summary: str
    revision: int
    size: int
    size_unit: str
    memory_per_size: int
    two_cpus: bool
    samples: int
    count_samples: int
    seconds: int
    count_size: int
    external: bool
    programs: str
    control: str
    only_by_name: bool
    workers: bool
    timed_only: bool
    form: int = 0
    shortest_ns: int = 0
    frees_pages: bool = False
