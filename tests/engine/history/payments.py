"""A short stream with ids, text and tags, whose labels come late, first, twice or never."""

from random import Random

NAMED = {"entities": ["card", "shop", "card+shop"], "text": ["note"]}
_WORDS = ["gift", "Card", "refund", "退款申请", "naïve", "x1", "", "!"]


def events(rows):
    random, timed = Random(0), []
    for row in range(rows):
        features = {
            "card": random.randrange(40) if row % 2 else 10**15 + row,
            "shop": f"s{random.randrange(30)}" if row % 17 else None,
            "amount": round(random.lognormvariate(3, 1), 2),
            "note": " ".join(random.sample(_WORDS, 3)),
            "tags": random.sample("abcdef", row % 4),
        }
        label = "bad" if "gift" in features["note"] and random.random() < 0.7 else "ok"
        timed.append({"id": row, "features": features, "time": float(row)})
        if row % 11:
            timed.append({"id": row, "label": label, "time": row + (9.5 if row % 13 else -0.5)})
        if row % 50 == 7:
            timed.append({"id": row, "label": "bad", "time": row + 15.25})
    return sorted((it for it in timed if it["time"] >= 0), key=lambda event: event["time"])


def give(model, event):
    return (model.label if "label" in event else model.observe)(**event)
