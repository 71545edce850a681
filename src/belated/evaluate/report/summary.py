"""The table that a replay's result shows in a notebook."""

from html import escape

from belated.evaluate.report.scoring import OF_AMOUNTS, OF_CLASSES, scoring_of
from belated.evaluate.report.section import Metrics
from belated.evaluate.report.wording import DURATION_SCORES, KAPLAN_MEIER

_FIGURES = {
    "classification": OF_CLASSES.figures,
    "regression": OF_AMOUNTS.figures,
    "duration": DURATION_SCORES,
}


def summary_html(rows: int, metrics: Metrics) -> str:
    first = next(iter(metrics.values()))
    scoring, baselines = scoring_of(first), first["baselines"].items()
    figures = _FIGURES[first["stats"]["task"]]
    scores = {**metrics, **{scoring.baselines.get(it, KAPLAN_MEIER): its for it, its in baselines}}
    header = "".join(f"<th>{title}</th>" for title in ("Learner", *figures.values()))
    body = "".join(
        f"<tr><th>{escape(name)}</th>"
        + "".join(f"<td>{scoring.cell(its, key)}</td>" for key in figures)
        + "</tr>"
        for name, its in scores.items()
    )
    caption = f"{rows:,} rows, {first['scored']:,} scored, {first['stats']['pending']:,} pending"
    if first.get("only_class") is not None:
        caption += ". No figures, since every label is of one class"
    elif first["mature"] < first["scored"]:
        caption += f". The figures are those of the {first['mature']:,} mature rows"
    # The classes keep a notebook from reading text between dollar signs as mathematics.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{caption}</caption>'
        f"<thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"
    )
