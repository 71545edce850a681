"""The experiments of "Learning with Asynchronous Labels" (Qian, Zhang, Zhao and Zhou)."""
