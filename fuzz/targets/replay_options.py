"""A replay's options for decisions and horizons, one a line, with the cells of the column "x".

What is accepted gives figures that JSON can hold, slices that add up, and a page's sections.
"""

import io
import json
import re

import belated.evaluate.decisions.judge  # noqa: F401 (only what is imported here is instrumented)
from belated.evaluate.replay import replay
from belated.evaluate.report.questions.decisions import decision_sections
from fuzz.tables import pick

_TASKS = [
    {},
    {"task": "regression", "label": "amount", "ignore": "label"},
    {"task": "duration", "ignore": "label"},
]
_OPTIONS = ("baseline", "slice", "review_budget", "cost", "within", "offset", "keep")
_ROWS = 64
SEEDS = [
    b"\0x\nx\n20%\nmissed=x,false-alarm=5\n\n\nx\n0.1\n0.9\n\n0.45",
    b"\0x\namount\n3/2h\nfalse_alarm=1e3,missed=amount\n\n\n\nok\nfraud\nNA",
    b"\0x\n\n\n\n1h\nx\n\n0.2\n0.7",
    b"\1x\nx\n0.25\n\n\nx\n\n1.234,5\n-1\n(4)",
    b"\2x\nx\n50%\nmissed=2,false-alarm=x\n90m\n\n\n3600\n0\n1e6",
]
WORDS = [b"1e308", b"1e-320", b"inf", b"nan", b"-0", b"%", b"/d", b"/1ms", b"1e99", b"label"]
WORDS += [b"amount", b"time", b"known", b"id", b"*", b"^x$", b"true", b"9" * 19, b"2024-01-31"]


def check(data: bytes) -> None:
    task, data = pick(_TASKS, data)
    lines = data.decode(errors="ignore").split("\n")
    options = {name: line for name, line in zip(_OPTIONS, lines, strict=False) if line}
    cells = [re.sub('["\r\0]', "", cell) for cell in lines[len(_OPTIONS) :]] or [""]
    rows = (
        f'{at},{600 * at},{600 * at + 900 * (1 + at % 5)},{at % 4},"{cells[at % len(cells)]}",'
        f"{'ok' if at % 3 else 'fraud'}\n"
        for at in range(_ROWS)
    )
    file = io.StringIO("id,time,known,amount,x,label\n" + "".join(rows))
    result = replay(file, id="id", event_time="time", label_time="known", **task, **options)
    assert result.predictions.height == _ROWS
    json.dumps(result.decisions, allow_nan=False)
    decision_sections(result.decisions)
    for its in result.decisions.get("learners", {}).values():
        for values in its["slices"].values():
            assert sum(line["rows"] for line in values) == its["rows"]
