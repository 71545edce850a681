"""Blocked payments: they can never be charged back, so their silence does not mean "ok".

Most risky payments are blocked, and censored. A random share is let through, and weighted to stand
for the others.
"""

import numpy as np
import polars as pl

import belated

PAYMENTS, LET_THROUGH = 40_000, 0.2
rng = np.random.default_rng(0)

score, time = rng.normal(size=PAYMENTS), np.arange(PAYMENTS)
risk = 1 / (1 + np.exp(3.5 - 1.5 * score))
is_risky = score > 1.3
is_blocked = is_risky & (rng.random(PAYMENTS) > LET_THROUGH)
is_charged_back = ~is_blocked & (rng.random(PAYMENTS) < risk)
log = pl.DataFrame({"score": score, "time": time}).with_columns(
    label=pl.when(pl.Series(is_charged_back)).then(pl.lit("fraud")),
    blocked=pl.when(pl.Series(is_blocked)).then("time"),
    weight=np.where(is_risky, 1 / LET_THROUGH, 1.0),
)

options = {"event_time": "time", "delay": "uniform:0,800", "timeout": 1000, "default_label": "ok"}
censored = belated.replay(log, **options, censor_time="blocked", weight="weight")
naive = belated.replay(log, **options, ignore=["blocked", "weight"])

late = is_risky & (time > PAYMENTS / 2)
print(f"true rate of risky payments: {risk[late].mean():.2f}")
print(f"censored and weighted: {censored.predictions['p_fraud'].filter(late).mean():.2f}")
print(f"left to time out: {naive.predictions['p_fraud'].filter(late).mean():.2f}")
