"""Write orders.csv, the made-up file that the manual's commands read.

It has 5,000 orders of the last 90 days. An order's outcome is settled some days after it was
placed, so the newest have none yet.
"""

from datetime import UTC, datetime

import numpy as np
import polars as pl

ORDERS, DAY = 5_000, 86_400

rng = np.random.default_rng(0)
amount = rng.lognormal(3.5, 1.0, ORDERS).round(2)
country = rng.choice(["DE", "FR", "GB", "US"], ORDERS)
risk = 1.5 * np.log(amount) + 1.5 * (country == "US") - 8.5
is_fraud = rng.logistic(size=ORDERS) < risk
placed = np.sort(rng.integers(-90 * DAY, 0, ORDERS))
settled = placed + rng.integers(DAY, 10 * DAY, ORDERS)

now = int(datetime.now(UTC).timestamp())
is_settled = pl.Series(settled <= 0)
orders = pl.DataFrame({"order": [f"o-{n}" for n in range(ORDERS)]}).with_columns(
    amount=amount,
    country=country,
    placed=pl.from_epoch(pl.Series(now + placed)),
    outcome=pl.when(is_settled).then(pl.Series(np.where(is_fraud, "fraud", "ok"))),
    settled=pl.when(is_settled).then(pl.from_epoch(pl.Series(now + settled))),
)
orders.write_csv("orders.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")
print(f"orders.csv: {ORDERS} orders, {(~is_settled).sum()} of them not settled yet")
