"""Which benchmarks stand for a workload."""
