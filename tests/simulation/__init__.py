"""The real scheduler in a made-up cluster, in virtual time. For tests and benchmarks."""
