"""Replay: a recorded stream, delivered to models in the order in which it arrived."""
