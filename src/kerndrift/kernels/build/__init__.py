"""Building kernels in the cache, from git trees that are only ever read."""
