"""A served regression: its page, its series, and its answers through the client."""

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from belated import Client, Model
from benchmarks.served import Served
from tests.browser import PHONE
from tests.live.feeding import spending
from tests.live.page.test_live_page import post, shows

FLAGS = ("--task", "regression", "--memory", "8MB")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("state"), *FLAGS, "--challenger", "dogd") as service:
        post(service, [*spending(4000), *spending(10, key="young")])
        yield service


def test_the_page_has_the_figures_of_each_model_and_the_verdict(service, visit):
    seen, metrics = visit(f"{service.url}/#key="), service.ask("/v1/stats")["metrics"]
    shows(seen, "#facts", "auto · 4,000 rows · regression")
    text = seen.page.inner_text
    assert f"{metrics['mae']:.4g}" in text(".tiles")
    assert f"{metrics['coverage']:.1%} on all" in text("#intervals .answer")
    assert text("#challengers .answer").startswith("dogd is worse than auto. Its MAE is")
    assert "class" not in text("main")
    for button in seen.page.locator(".switch button").all():
        button.click()
        seen.check()
    seen.resize(PHONE)
    seen.check()
    seen.page.select_option("#models", index=1)
    shows(seen, "#intervals", "gives a value and no quantiles")
    assert "RMSE" in text(".tiles")
    seen.check()
    seen.page.goto(f"{service.url}/#key=young")
    shows(seen, "#quality", "No row has been both answered and labelled")
    seen.check()


def test_the_series_are_the_metrics(service):
    served = httpx.get(f"{service.url}/metrics", trust_env=False).text
    series = {
        (
            it.name.removeprefix("belated_model_"),
            it.labels["learner"],
            it.labels.get("level"),
        ): it.value
        for family in text_string_to_metric_families(served)
        for it in family.samples
        if it.labels.get("key") == ""
    }
    metrics = service.ask("/v1/stats")["metrics"]
    for name in ("mae", "rmse", "pinball", "coverage", "nominal_coverage", "width"):
        assert series[name, "auto", None] == metrics[name]
    assert series["baseline_mae", "auto", None] == metrics["baselines"]["running_mean"]["mae"]
    assert series["quantile_coverage", "auto", "0.9"] == metrics["levels"]["0.9"]["coverage"]
    recent = [it["coverage"] for it in metrics["over_time"] if it["mature"]][-2:]
    assert min(recent) <= series["recent_coverage", "auto", None] <= max(recent)
    assert ("mae", "dogd", None) in series
    assert ("coverage", "dogd", None) not in series


@pytest.mark.parametrize("learner", ["auto", "dogd"])
def test_the_client_answers_as_a_model_does(tmp_path, learner):
    def use(model):
        answers = []
        for row in range(60):
            answers.append(model.observe(row, {"x": row % 7}, row))
            model.label(row, (row % 7 * 2, 0.5)[row % 2], row + 0.5)
        return [*answers, model.predict({"x": 1})]

    expected = use(Model(learner, "8MB", task="regression"))
    with Served(tmp_path, *FLAGS, "--learner", learner) as service, Client(service.url) as client:
        assert use(client) == expected
    assert expected[0].value is None
    assert expected[-1].value > 0
