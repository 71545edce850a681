"""Your River model beside belated's, on the same events with the same delays.

Needs the extra `river`: `pip install ".[river]"` in a clone.
"""

import numpy as np
import polars as pl
from river import compose, linear_model, preprocessing

import belated

LOANS = 6_000
rng = np.random.default_rng(0)

income, debt = rng.lognormal(10.5, 0.5, LOANS), rng.lognormal(9.5, 0.7, LOANS)
purpose = rng.choice(["car", "home", "business"], LOANS)
risk = 1 / (1 + np.exp(-2 * np.log(debt / income) - (purpose == "business")))
label = np.where(rng.random(LOANS) < risk, "default", "repaid")
loans = pl.DataFrame({"income": income, "debt": debt, "purpose": purpose, "label": label})

numbers = compose.SelectType(float) | preprocessing.StandardScaler()
categories = compose.SelectType(str) | preprocessing.OneHotEncoder()
current = (numbers + categories) | linear_model.LogisticRegression()

# Each outcome is known some 300 loans later. `current` is copied, and stays as it is.
result = belated.replay(loans, learner=[current, "auto"], delay="exp:300")
for learner, metrics in result.metrics.items():
    print(f"log loss {metrics['log_loss']:.3f}, AUC {metrics['auc']:.3f}: {learner}")
