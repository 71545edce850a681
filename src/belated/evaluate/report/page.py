"""Sets the sections in one HTML file that needs nothing else, and may load nothing else."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib import metadata

from belated.evaluate.report.assets import SHARED_SCRIPTS, asset
from belated.evaluate.report.section import Section
from belated.evaluate.report.wording import NAME_END, NAME_START, legible

QUESTIONS = {  # a word for the list of contents, and the heading
    "learner": ("Learner", "Which learner should I use?"),
    "baseline": ("Baseline", "Is it better than the model we have?"),
    "threshold": ("Threshold", "Where do I set the threshold?"),
    "slices": ("Slices", "How does it do by slice?"),
    "health": ("Health", "Did anything go wrong with the stream?"),
    "history": ("Over time", "How did it do over time?"),
    "fit": ("Predicted and true", "Are its amounts right?"),
    "intervals": ("Intervals", "Do its intervals hold?"),
    "curves": ("When", "Does it know when?"),
    "waits": ("Labels", "How late are my labels?"),
    "cost": ("Cost of delay", "What does the delay cost me?"),
    "calibration": ("Calibration", "Is it calibrated?"),
    "presence": ("Feature changes", "Which features came and went?"),
    "importance": ("Importance", "Which features matter?"),
}


def render(
    title: str, facts: Sequence[str], notes: Sequence[str], sections: Mapping[str, Section]
) -> str:
    import jinja2
    from markupsafe import Markup, escape

    def with_names(text: str) -> Markup:
        return escape(text).replace(NAME_START, Markup("<bdi>")).replace(NAME_END, Markup("</bdi>"))

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["prose"] = with_names
    environment.filters["json"] = lambda chart: json.dumps(chart, allow_nan=False)
    scripts = [asset(name) for name in (*SHARED_SCRIPTS, "threshold.js", "report.js")]
    return environment.from_string(asset("report.html")).render(
        title=legible(title, 120),
        facts=facts,
        notes=[legible(note, None) for note in notes],
        sections=sections,
        questions=QUESTIONS,
        version=metadata.version("belated"),
        style=Markup(asset("style.css")),
        scripts=[Markup(script) for script in scripts],
        hashes=[base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts],
    )
