"""The panel on which features matter, with an entity's history in it."""

from benchmarks.explanations import stream
from tests.browser import PHONE
from tests.evaluate.report.pages import planted, report_on


def test_the_panel_names_history_in_words_at_both_widths(tmp_path, visit):
    frame = stream("terminal", 30, 6000, 0).drop("acts", "id")
    page = report_on(tmp_path, frame, "auto", entities="terminal", delay=16)
    assert "relies most on terminal: outcomes reported" in page["importance"].answer
    assert "the log odds of fraud" in page["importance"].answer
    assert "measured together, as (other features)" in page["importance"].text
    everywhere, highest = (view["bars"][0] for view in page["importance"].charts[0]["views"])
    assert highest["name"] == everywhere["name"]
    assert highest["value"] > 3 * everywhere["value"]

    seen = visit(page.path.as_uri())
    ticks = seen.page.locator("#importance .ytick text")
    assert "terminal: outcomes reported" in ticks.all_text_contents()
    seen.check()
    seen.resize(PHONE)
    seen.check()
    seen.page.locator("#importance .switch button", has_text="auto, highest 1%").click()
    assert ticks.count() == seen.page.locator("#importance .bars .point").count() == 15
    seen.check()


def test_long_names_that_start_alike_each_have_a_bar(tmp_path):
    frame = planted(1500).rename(lambda name: name if name == "label" else "x" * 64 + name)
    bars = report_on(tmp_path, frame)["importance"].charts[0]["views"][0]["bars"]
    assert [bar["name"][64:] for bar in bars] == ["", " (2)", " (3)"]
    assert bars[0]["value"] > 1.5 * bars[1]["value"] > 3 * bars[2]["value"]
