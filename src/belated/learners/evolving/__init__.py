"""Learners for features that get replaced. docs/evolving.md gives their sources."""
