"""Many events at once, from columns into an inbox."""

import numpy as np

from belated.core.label import Label
from belated.core.tags import Tags
from belated.engine.inputs.events import Answers, Events, FeatureTable
from belated.engine.inputs.inbox import QUERY, Inbox, sort_columns
from belated.engine.inputs.questions import Questions

_BORROWED = ("kind", "id_hash", "time", "source", "targets", "weight", "values", "answers", "known")


class ManyEvents:
    """An inbox that borrows the events' arrays. A new one would cost more than a few events."""

    def __init__(self, questions: Questions) -> None:
        self.inbox, self._questions = Inbox(), questions
        borrowed = _BORROWED if questions.is_plain else (*_BORROWED, "within", "quantiles")
        self._blanks = {name: getattr(self.inbox, name) for name in borrowed}

    def set_events(self, events: Events, answers: int, outputs: int) -> None:
        self._set_table(events.table, answers, outputs)
        inbox = self.inbox
        inbox.kind, inbox.id_hash = events.is_label.view(np.uint8), events.id_hashes
        inbox.time, inbox.source = events.times, events.sources
        labels = events.labels
        inbox.targets = labels if isinstance(labels, np.ndarray) else np.full(len(labels), np.nan)
        inbox.weight = self._blanks["weight"] if events.weights is None else events.weights

    def set_queries(self, table: FeatureTable, outputs: int) -> None:
        rows = table.values.shape[1]
        self._set_table(table, rows, outputs)
        self.inbox.kind, self.inbox.source = np.full(rows, QUERY, np.uint8), np.arange(rows)

    def take_answers(self, classes: list[Label]) -> Answers:
        """Also lets go of the events."""
        inbox, questions = self.inbox, self._questions
        more = () if questions.is_plain else (questions, inbox.within, inbox.quantiles)
        answers = Answers(list(classes), inbox.answers, inbox.known, *more)
        for name, blank in self._blanks.items():
            setattr(self.inbox, name, blank)
        if inbox.set_code.size:
            inbox.set_tags((), 0)
        return answers

    def _set_table(self, table: FeatureTable, answers: int, outputs: int) -> None:
        inbox = self.inbox
        inbox.cursor = inbox.stop = inbox.answered = 0
        inbox.clock_moved = False
        inbox.set_columns(sort_columns(table.names))
        inbox.is_text, inbox.values = table.is_text, table.values
        sets = [it for it in table.categories if type(it) is Tags]
        if sets or inbox.set_code.size:
            inbox.set_tags(sets, int(table.is_text.sum()))
        inbox.answers, inbox.known = np.zeros((answers, outputs)), np.zeros(answers, np.int16)
        if not self._questions.is_plain:
            horizons, levels = self._questions.timing[:2]
            inbox.within = np.zeros((answers, len(horizons), outputs))
            inbox.quantiles = np.zeros((answers, len(levels)))
