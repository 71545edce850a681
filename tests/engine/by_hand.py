"""Metrics from a frame of predictions, the slow and obvious way."""

import numpy as np
import pytest


def pooled_by_hand(lines, classes):
    """Log loss, accuracy and the mean AUC of each class against the rest."""
    proba = lines.select(f"p_{label}" for label in classes).to_numpy()
    truth = lines["label"].to_numpy()[:, None] == np.array(classes)
    aucs = [
        (np.sign(p[is_it][:, None] - p[~is_it]).mean() + 1) / 2
        for p, is_it in zip(proba.T, truth.T, strict=True)
    ]
    return {
        "scored": lines.height,
        "log_loss": pytest.approx(-np.log(proba[truth].clip(1e-6)).mean()),
        "accuracy": pytest.approx((lines["label"] == lines["prediction"]).mean()),
        "auc": pytest.approx(np.mean(aucs), abs=0.002),
    }
