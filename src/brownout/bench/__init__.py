"""Benches, and the one routine that measures on all of them. `bench.bench` is the way in."""
