"""Fuzzing of the parsers that are our own. docs/fuzzing.md says how to run it and add a target."""
