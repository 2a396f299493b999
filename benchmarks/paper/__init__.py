"""The experiments of Zhang et al. (2005): `python -m benchmarks.paper`."""
