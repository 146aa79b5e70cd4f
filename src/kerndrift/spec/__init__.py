"""What to measure, as plain data: plans, configs, benchmarks, causes and models."""
