"""A stream of payments with another model's answers."""

import numpy as np
import polars as pl

DAY, START = 86_400, 1_700_000_000
TIMES = {"id": "id", "event_time": "time", "label_time": "known", "learner": "dogd"}
ASKED = {
    "baseline": "old",
    "slice": "country",
    "review_budget": "5%",
    "cost": "missed=amount,false-alarm=5",
}


def payments(rows=6000, seed=0):
    """100 a day. `old` knows half of the truth, and frauds are reported later than the rest."""
    rng = np.random.default_rng(seed)
    seen, unseen = rng.normal(size=(2, rows))
    is_fraud = rng.logistic(size=rows) < seen + 2 * unseen - 3
    time = START + np.arange(rows) * DAY // 100
    known = time + np.where(is_fraud, 4 * DAY, 3600)
    return pl.DataFrame(
        {
            "id": [f"p-{row}" for row in range(rows)],
            "seen": seen,
            "unseen": unseen,
            "amount": rng.lognormal(3.5, 0.5, rows).round(2),
            "country": rng.choice(["DE", "FR", "US"], rows),
            "old": (1 / (1 + np.exp(2 - 0.6 * seen))).round(3),
            "time": time,
            "known": pl.Series(known).set(pl.Series(known > time[-1]), None),
            "label": np.where(is_fraud, "fraud", "ok"),
        }
    )
