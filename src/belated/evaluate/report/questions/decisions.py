"""Is it better than ours, where is the threshold, and how does it do by slice?

All of it is read from `ReplayResult.decisions`. The terminal prints these sections too.
"""

from collections.abc import Mapping
from typing import Any

from belated.evaluate.report.section import Cell, Chart, Part, Section, Table, Tile
from belated.evaluate.report.wording import amount, counted, joined, legible, named, percent, score

_Found = Mapping[str, Any]
_TITLES = {
    "log_loss": "Log loss",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "brier": "Brier",
    "auc": "AUC",
    "average_precision": "Average precision",
    "concordance": "Concordance",
    "mae": "MAE",
    "rmse": "RMSE",
}
_OF_FLAGS = {
    "precision": "Precision",
    "recall": "Recall",
    "mean_flagged": "Mean amount",
    "captured": "Of the total",
    "saved": "Saved",
    "flagged": "Flagged",
    "share_flagged": "Share",
}
_IN_SLICES = ("log_loss", "brier", "mae", "rmse", "auc", "concordance")
_KINDS = {
    "probability": "a probability",
    "score": "a score that only ranks",
    "class": "a class",
    "amount": "an amount",
    "duration": "a duration, which only ranks",
}
_VERDICTS = {  # in a word, and as the start of a sentence
    "better": ("Better", "Yes"),
    "worse": ("Worse", "No"),
    "mixed": ("Mixed", "It depends"),
    "unclear": ("Unclear", "The gap is within the noise"),
    "too_early": ("Too few rows", "It is too early to tell"),
    "reversed": ("Not comparable", "It cannot be told, since the baseline ranks backwards"),
}
_RULES = {  # by the ending of their figures' keys
    "": "At a budget, each row met a threshold that was set from earlier scores alone, as a "
    "running model's stats give it. ",
    "_by_cost": "With no budget, a row is flagged if the expected cost of a miss exceeds that of a "
    "false alarm. ",
}
_UNEQUAL = 1.25  # times as many rows flagged


def decision_sections(found: _Found, curves: _Found | None = None) -> dict[str, Section]:
    if not found:
        return {}
    learners = found["learners"]
    best = min(learners, key=lambda name: _loss(learners[name]["model"]))
    asked = {
        "baseline": (found["baseline"], _baseline_section),
        "threshold": (found["review_budget"] or found["cost"], _threshold_section),
        "slices": (learners[best]["slices"], _slice_section),
    }
    why = "no mature row has a baseline" if learners[best].get("rows_without_baseline") else ""
    blank = Section(f"It cannot be told: {why or 'no row is mature yet, or all have one class'}.")
    return {
        name: section(found, best, curves or {}) if learners[best]["rows"] else blank
        for name, (is_asked, section) in asked.items()
        if is_asked
    }


def _baseline_section(found: _Found, best: str, _: _Found) -> Section:
    learners, baseline = found["learners"], found["baseline"]
    its, theirs = learners[best], named(baseline["column"])
    word, start = _VERDICTS[its["verdict"]]
    keys = [key for key in baseline["judged_by"] if key in its["difference"]]
    parts = [
        f"{_word(key)} {_write(key, its['model'][key])} against {_write(key, its['baseline'][key])}"
        for key in keys
    ]
    if its["verdict"] == "unclear":
        start = f"The gap in {_word(keys[0])} is within the noise"
    figures = f"{named(best)} has {joined(parts)} for {theirs}"
    answer = f"{start}: {figures}" if parts else start
    if its["verdict"] == "too_early":
        answer = f"{start}: {counted(its['rows'], 'mature row')}"
        if its["positives"] is not None:
            answer += f" with {counted(its['positives'], 'positive')}"
        answer += " cannot tell a lead from noise"
    elif later := keys and its["difference"][keys[0]]["after_cold_start"]:
        # The verdict goes by this gap, and the figures of all rows may say the opposite.
        way = "below" if later["estimate"] < 0 else "above"
        answer = (
            f"{start}: after a cold start of {counted(later['skipped_rows'], 'row')}, the "
            f"{_word(keys[0])} of {named(best)} is {_write(keys[0], abs(later['estimate']))} {way} "
            f"that of {theirs}; with those rows, {figures}"
        )
    keys = [key for key in _TITLES if key in its["baseline"]]
    lines: list[list[str | Cell]] = [[theirs, *(_write(it, its["baseline"][it]) for it in keys)]]
    for name, one in learners.items():
        gaps = [one["difference"].get(key) for key in keys]
        lines.append([named(name), *(_write(key, one["model"].get(key)) for key in keys)])
        lines.append(["difference", *map(_gap, keys, gaps)])
        if any(warm := [gap and gap["after_cold_start"] for gap in gaps]):
            lines.append(["after the cold start", *map(_gap, keys, warm)])
    cautions = []
    if count := its["rows_without_baseline"]:
        cautions.append(
            f"{theirs} is missing in {counted(count, 'mature row')}, which both sides leave out."
        )
    if baseline["kind"] == "class" and found["positive_class"] is not None:
        cautions.append(
            "Accuracy says little if a class is rare. Sensitivity is the share of positives that "
            "are named, by a learner at even odds. To compare what is flagged, give "
            f"--review-budget the share that {theirs} flags."
        )
    what = _KINDS[baseline["kind"]]
    if baseline["kind"] in ("probability", "score") and found["positive_class"] is not None:
        what += f", higher for {named(found['positive_class'])}"
    method = (
        f"{theirs} is read as {what}. Both sides are scored on the same "
        f"{counted(its['rows'], 'mature row')}. Intervals are 95%, and come from comparing up to "
        "20 stretches of the stream. The verdict leaves out any cold start."
    )
    table = Table(["", *(_TITLES[key] for key in keys)], lines)
    tile = Tile("Against the baseline", word, f"{named(best)} and {theirs}")
    return Section(f"{answer}.", [table], method, cautions, [tile])


def _threshold_section(found: _Found, best: str, curves: _Found) -> Section:
    learners, budget, its = found["learners"], found["review_budget"], found["learners"][best]
    theirs = named(found["baseline"]["column"]) if found["baseline"] else ""
    rules = {"": f"At {legible(budget)}"} if budget else {}
    rules |= {"_by_cost": "With no budget"} if found["cost"] else {}
    suffix, model = next(iter(rules)), its["model"]
    figures = {key: _write(key, model.get(key + suffix)) for key in _OF_FLAGS}
    start = f"At a budget of {legible(budget)}" if budget else "Wherever it pays"
    answer = f"{start}, {named(best)} flags {figures['share_flagged']} of the rows"
    if "captured" in model:
        if model["captured"] is not None:
            answer += f", which hold {figures['captured']} of the total amount"
        tiles = [Tile("Amount flagged", figures["captured"], f"at a budget of {legible(budget)}")]
    else:
        if model["precision" + suffix] is not None and model["recall" + suffix] is not None:
            answer += f", with {figures['precision']} precision and {figures['recall']} recall"
        tiles = [Tile("Recall", figures["recall"], f"flagging {figures['share_flagged']} of rows")]
    if found["cost"]:
        answer += f", and saves {figures['saved']} against doing nothing"
        tiles.append(Tile("Saved", figures["saved"], "against doing nothing"))
        if gap := its.get("difference", {}).get("saved" + suffix):
            way = "less" if gap["estimate"] < 0 else "more"
            answer += f", {_write('saved', abs(gap['estimate']))} {way} than {theirs}"
            if gap["low"] is None or gap["low"] * gap["high"] <= 0:
                answer += ", which is within the noise"
    if its.get("threshold") is not None:
        answer += f"; by the latest scores, flag above {its['threshold']:.6g}"
    body: list[Part] = []
    for ending, title in rules.items():
        keys = [key for key in _OF_FLAGS if key + ending in model]
        sides: list[tuple[str, _Found, _Found]] = [(theirs, its["baseline"], {})] if theirs else []
        sides += [
            (named(n), one["model"], one.get("difference", {})) for n, one in learners.items()
        ]
        lines: list[list[str | Cell]] = []
        for name, side, gaps in (it for it in sides if keys[0] + ending in it[1]):
            lines.append([name, *(_write(key, side[key + ending]) for key in keys)])
            if any(apart := [gaps.get(key + ending) for key in keys]):
                lines.append(["difference", *map(_gap, keys, apart)])
        body.append(Table([title, *(_OF_FLAGS[key] for key in keys)], lines))
    method = "".join(_RULES[ending] for ending in rules)
    method += f"The figures are those of {counted(its['rows'], 'mature row')}."
    if "precision" + suffix in model:
        positive = found["positive_class"]
        what = "a row that ends within the first horizon" if positive is None else named(positive)
        method += f" A positive is {what}."
    if curves.get(best, {}).get("model"):
        body.append(_explorer(found, best, curves, model["share_flagged" + suffix]))
        method += (
            " The slider holds one threshold for the whole stream, in hindsight, and shows the "
            "others at the nearest share."
        )
    return Section(f"{answer}.", body, method, _threshold_cautions(found, its, theirs), tiles)


def _threshold_cautions(found: _Found, its: _Found, theirs: str) -> list[str]:
    if not theirs:
        return []
    cautions, counts = [], [its[side].get("flagged", 0) for side in ("model", "baseline")]
    if max(counts) > _UNEQUAL * min(counts):
        cautions.append(
            f"The learner flagged {counted(counts[0], 'row')} and {theirs} {counts[1]:,}, so they "
            "did not spend the same. Scores that tie or drift miss a budget, and a class "
            "ignores it."
        )
    if found["cost"] and "saved_by_cost" not in its["baseline"]:
        cautions.append(f"{theirs} only ranks, so it flags nothing without --review-budget.")
    return cautions


def _explorer(found: _Found, best: str, curves: _Found, share: float) -> Chart:
    series = [
        {"name": legible(name), "colour": [*curves].index(name), **curves[name]["model"]}
        for name in dict.fromkeys([best, *curves])
        if curves[name]["model"]
    ]
    if theirs := curves[best].get("baseline"):
        series.append({"name": legible(found["baseline"]["column"]), "colour": "ideal", **theirs})
    figures = {"recall": ("Recall", "share"), "precision": ("Precision", "share")}
    if "captured" in found["learners"][best]["model"]:
        figures = {"recall": ("Of the total", "share"), "precision": ("Mean amount", "amount")}
    figures |= {"saved": ("Saved", "amount")} if found["cost"] else {}
    return {"kind": "threshold", "series": series, "figures": figures, "share": share}


def _slice_section(found: _Found, best: str, _: _Found) -> Section:
    its, baseline = found["learners"][best], found["baseline"]
    keys = [key for key in _IN_SLICES if key in its["model"]][:2]
    keys = [*dict.fromkeys([*(baseline["judged_by"] if baseline else ()), *keys])][:2]
    ending = "" if found["review_budget"] else "_by_cost"
    keys += [
        key + ending
        for key in ("share_flagged", "precision", "recall", "captured", "saved")
        if key + ending in its["model"]
    ]
    titles = [(_TITLES | _OF_FLAGS)[key.removesuffix("_by_cost")] for key in keys]
    counts = ["rows", *(["positives"] if its["positives"] is not None else [])]
    tables: list[Part] = []
    for column, values in its["slices"].items():
        lines: list[list[str | Cell]] = [
            [
                _value(line),
                *(f"{line[count]:,}" for count in counts),
                *(_beside(key, line) for key in keys),
                *([_VERDICTS[line["verdict"]][0]] if baseline else []),
            ]
            for line in values
        ]
        header = [named(column), *map(str.capitalize, counts), *titles]
        tables.append(Table([*header, *(["Verdict"] if baseline else [])], lines))
    method = f"The figures are those of {named(best)}, on the mature rows."
    if baseline:
        method += (
            f" With each is that of {named(baseline['column'])}. Verdicts go by "
            f"{joined([*map(_word, baseline['judged_by'])])}, and leave out any cold start, which "
            "the figures include. Of many slices, a few will look worse by chance."
        )
    if any(key.startswith("share_flagged") for key in keys):
        method += " Rows are flagged by one rule for all slices."
    return Section(_slice_answer(found, best, keys[0]), tables, method)


def _slice_answer(found: _Found, best: str, key: str) -> str:
    slices = found["learners"][best]["slices"]
    lines = [(f"{named(name)} is {_value(it)}", it) for name, its in slices.items() for it in its]
    if found["baseline"]:
        theirs = named(found["baseline"]["column"])
        worse = [where for where, it in lines if it["verdict"] == "worse"]
        if judged := sum(it["verdict"] not in ("too_early", "reversed") for _, it in lines):
            where = f": where {joined(worse[:3] + ['more'] * bool(worse[3:]))}" if worse else ""
            return (
                f"{named(best)} is clearly worse than {theirs} in {len(worse) or 'none'} of the "
                f"{counted(judged, 'slice')} with enough rows to tell{where}."
            )
    known = [it for it in lines if it[1]["model"].get(key) is not None]
    if not (known := [it for it in known if it[1]["rows"] >= 50]):
        return "It cannot be told: no slice has enough mature rows."
    ends = [end(known, key=lambda it: it[1]["model"][key]) for end in (min, max)]
    low, high = (f"{_write(key, it['model'][key])} where {where}" for where, it in ends)
    return f"The {_word(key)} of {named(best)} runs from {low} to {high}."


def _loss(figures: _Found) -> tuple[float, float]:
    loss = next((figures[key] for key in ("log_loss", "mae", "brier") if key in figures), 0.0)
    return float("inf") if loss is None else loss, -(figures.get("concordance") or 0.0)


def _value(line: _Found) -> str:
    if (value := line["value"]) is None:
        return "(missing)"
    is_unseen = isinstance(value, str) and (not value or value != value.strip())
    return named(f'"{value}"' if is_unseen else value)


def _word(key: str) -> str:
    return _TITLES[key] if _TITLES[key].isupper() or key == "brier" else _TITLES[key].lower()


def _write(key: str, value: float | None) -> str:
    key = key.removesuffix("_by_cost")
    if value is None:
        return "-"
    if key == "flagged":
        return f"{value:,}"
    if key in ("mae", "rmse", "mean_flagged", "saved"):
        return amount(value).replace("-", "\u2212", value < 0)
    return percent(value) if key in _OF_FLAGS else score(value).replace("-", "\u2212")


def _signed(key: str, value: float) -> str:
    return "+" * (value > 0) + _write(key, value)


def _gap(key: str, gap: _Found | None) -> Cell:
    if not gap:
        return Cell("")
    ends = [] if gap["low"] is None else [_signed(key, gap[end]) for end in ("low", "high")]
    return Cell(_signed(key, gap["estimate"]), " to ".join(ends))


def _beside(key: str, line: _Found) -> Cell:
    theirs = line.get("baseline", {}).get(key)
    return Cell(_write(key, line["model"].get(key)), "" if theirs is None else _write(key, theirs))
