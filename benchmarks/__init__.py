"""Side-by-side measurements. `make bench` runs them; docs/benchmarks.md gives the method."""
