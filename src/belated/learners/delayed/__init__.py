"""Learners from "Learning with Asynchronous Labels" (Qian, Zhang, Zhao and Zhou)."""
