"""Finds features that come and go, and estimates the lost ones. Learners nest a `Recovery`."""
