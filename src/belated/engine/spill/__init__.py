"""Rows that do not fit in memory wait on disk."""
