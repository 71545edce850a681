"""The number under which a spilled row comes back depends on saves and batches. No answer may."""

import numpy as np
import pytest

import belated

pytestmark = pytest.mark.filterwarnings("ignore::belated.BudgetWarning")


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_auto_with_its_buffers_answers_alike_after_a_load(tmp_path, task):
    def run(folder, saves):
        rng, due, answers = np.random.default_rng(0), {}, []
        settings = {"task": task, "entities": ["shop"], "timeout": 1500}
        model = belated.Model("auto", "1MB", spill=folder, **settings)
        for row in range(1500):
            if saves and row % 150 == 149:
                model.save(tmp_path / "saved")
                model = belated.load(tmp_path / "saved", spill=folder)
            x = rng.normal()
            answers.append(model.observe(row, {"x": x, "shop": f"s{row % 20}"}, row))
            label = int(x + rng.normal() > 1)
            due.setdefault(row + rng.integers(2000), []).append((row, label))
            for id, label in due.pop(row, ()):
                model.label(id, label, row)
        assert model.stats()["spill"]["pending"] > 100
        return answers, model.stats()

    assert run(tmp_path / "saved rows", True) == run(tmp_path / "rows", False)
