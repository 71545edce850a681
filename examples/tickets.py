"""A duration: how long will a support ticket stay open?

The tickets that have been closed so far are the quick ones, so their median is too short. The model
learns from the open ones too.
"""

from datetime import datetime, timedelta

import numpy as np

import belated

TICKETS, DAYS, DAY = 6_000, 60, 86_400
MEDIAN_DAYS = {"billing": 1, "shipping": 4, "repairs": 20}
rng, start = np.random.default_rng(0), datetime(2025, 1, 1)

events, closed = [], {queue: [] for queue in MEDIAN_DAYS}
for ticket in range(TICKETS):
    opened, queue = DAYS * ticket / TICKETS, str(rng.choice([*MEDIAN_DAYS]))
    days = MEDIAN_DAYS[queue] * rng.lognormal(0, 1)
    events.append((opened, ticket, {"queue": queue}))
    if opened + days < DAYS:  # or else it is still open
        events.append((opened + days, ticket, None))
        closed[queue].append(days)
events.sort(key=lambda event: event[0])

model = belated.Model(task="duration", within=["7d"])
for day, ticket, features in events:
    if features:
        model.observe(ticket, features, start + timedelta(days=day))
    else:
        model.label(ticket, None, start + timedelta(days=day))

for queue, truth in MEDIAN_DAYS.items():
    answer = model.predict({"queue": queue})
    print(
        f"{queue}: median {answer.value / DAY:.1f} days, truly {truth}, of closed tickets "
        f"{np.median(closed[queue]):.1f}; {answer.within['7d']:.0%} close within a week"
    )

model.observe("new", {"queue": "shipping"}, start + timedelta(days=DAYS))
later = model.predict_pending("new", start + timedelta(days=DAYS + 5))
print(f"a shipping ticket that is still open after 5 days: {later.within['7d']:.0%}")
