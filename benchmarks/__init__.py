"""Measurements that the docs quote. Run each as `python -m benchmarks.NAME` from the root."""
