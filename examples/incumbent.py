"""Write the made-up logs that docs/backtest.md and docs/serving.md read.

scored.csv has 20,000 payments of 100 days, each with the score that an older model gave it. An
outcome is settled within a day, so the newest have none yet. next.jsonl has the service's events
of the 100 days since.
"""

import json
import time
from pathlib import Path

import numpy as np
import polars as pl

PAYMENTS, DAY = 40_000, 86_400

rng = np.random.default_rng(0)
size, hour = rng.normal(size=PAYMENTS), rng.integers(0, 24, PAYMENTS)
country = rng.choice(["DE", "FR", "GB", "US"], PAYMENTS)
risk = 0.8 * size + 2.0 * (country == "US") + 2.5 * np.isin(hour, (0, 1, 2, 22, 23)) - 5.5
paid = int(time.time()) + np.sort(rng.integers(-200 * DAY, 0, PAYMENTS))
is_fraud = rng.logistic(size=PAYMENTS) < risk

payments = pl.DataFrame({"payment": [f"p-{n}" for n in range(PAYMENTS)]}).with_columns(
    amount=np.exp(4 + 0.7 * size).round(2),
    country=country,
    hour=hour,
    old_score=(1 / (1 + np.exp(3.6 - 0.8 * size))).round(4),  # it knows only the amount
    paid=paid,
    settled=paid + rng.integers(3600, DAY, PAYMENTS),
    outcome=np.where(is_fraud, "fraud", "ok"),
)
cut = int(paid[PAYMENTS // 2])
so_far = pl.when(pl.col("settled") < cut).then(pl.col("settled", "outcome"))
history = payments.filter(pl.col("paid") < cut).with_columns(so_far)
history.write_csv("scored.csv")

features = pl.struct("amount", "country", "hour")
rows = payments.filter(pl.col("paid") >= cut).select(id="payment", features=features, time="paid")
labels = payments.filter(pl.col("settled").is_between(cut, paid[-1]))
labels = labels.select(id="payment", label="outcome", time="settled")
events = sorted(rows.to_dicts() + labels.to_dicts(), key=lambda event: event["time"])
Path("next.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
print(f"scored.csv: {history.height} payments. next.jsonl: {len(events)} events")
