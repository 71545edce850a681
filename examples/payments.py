"""Write payments.csv, a made-up raw log: nothing but ids, an amount and two times.

Terminals are compromised for weeks, and stolen cards spend far more than their owners do. Neither
shows in any one row. A payment's outcome is known three days later, so the newest have none yet.
"""

from datetime import UTC, datetime

import numpy as np
import polars as pl

PAYMENTS, CARDS, TERMINALS, DAYS, DAY = 60_000, 800, 500, 90, 86_400

rng = np.random.default_rng(0)
day = np.sort(rng.uniform(0, DAYS, PAYMENTS))
card, terminal = rng.integers(CARDS, size=PAYMENTS), rng.integers(TERMINALS, size=PAYMENTS)
compromised = day - rng.uniform(-21, 12 * DAYS, TERMINALS)[terminal]  # days since
stolen = day - rng.uniform(0, 5 * DAYS, CARDS)[card]
is_theft = (stolen > 0) & (stolen < 7) & (rng.random(PAYMENTS) < 0.5)
is_fraud = is_theft | ((compromised > 0) & (compromised < 21))
amount = rng.lognormal(3, 1, CARDS)[card] * rng.lognormal(0, 0.4, PAYMENTS) * (1 + 5 * is_theft)

paid = (datetime.now(UTC).timestamp() + (day - DAYS) * DAY).astype(int)
is_settled = pl.Series(day + 3 < DAYS)
payments = pl.DataFrame({"payment": [f"p-{n}" for n in range(PAYMENTS)]}).with_columns(
    card=card,
    terminal=terminal,
    amount=amount.round(2),
    paid=pl.from_epoch(pl.Series(paid)),
    outcome=pl.when(is_settled).then(pl.Series(np.where(is_fraud, "fraud", "ok"))),
    settled=pl.when(is_settled).then(pl.from_epoch(pl.Series(paid + 3 * DAY))),
)
payments.write_csv("payments.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")
print(f"payments.csv: {PAYMENTS} payments, {is_fraud.mean():.1%} of them fraud")
