"""A regression: what will an insurance claim cost?

Large claims take longer to settle, so those settled so far are too cheap. The model allows for the
ones that are still open.
"""

from datetime import datetime, timedelta

import numpy as np

import belated

CLAIMS, DAYS, SPREAD = 9_000, 90, 0.7
MEDIAN_COST = {"glass": 400, "collision": 2_000}
rng, start = np.random.default_rng(0), datetime(2025, 1, 1)

events, settled = [], {kind: [] for kind in MEDIAN_COST}
for claim in range(CLAIMS):
    filed, kind = DAYS * claim / CLAIMS, str(rng.choice([*MEDIAN_COST]))
    cost = MEDIAN_COST[kind] * rng.lognormal(0, SPREAD)
    days = cost / 80 * rng.lognormal(0, 0.4)
    events.append((filed, claim, {"kind": kind}))
    if filed + days < DAYS:  # or else it is still open
        events.append((filed + days, claim, cost))
        settled[kind].append(cost)
events.sort(key=lambda event: event[0])

model = belated.Model(task="regression")
for day, claim, news in events:
    if isinstance(news, dict):
        model.observe(claim, news, start + timedelta(days=day))
    else:
        model.label(claim, news, start + timedelta(days=day))

for kind, median in MEDIAN_COST.items():
    answer = model.predict({"kind": kind})
    print(
        f"{kind}: mean {answer.value:.0f}, truly {median * np.exp(SPREAD**2 / 2):.0f}, of settled "
        f"claims {np.mean(settled[kind]):.0f}; "
        f"80% between {answer.quantiles[0.1]:.0f} and {answer.quantiles[0.9]:.0f}"
    )

model.observe("new", {"kind": "collision"}, start + timedelta(days=DAYS))
later = model.predict_pending("new", start + timedelta(days=DAYS + 60))
print(f"a collision that is still open after 60 days: mean {later.value:.0f}")
