"""The page at `/`, in a browser, against a real service."""

import httpx
import numpy as np
import pytest

from benchmarks.served import Served
from tests.browser import HOSTILE, PHONE
from tests.engine.test_durations import events as timed_events
from tests.live.test_durations import as_json

SMALL = ("--memory", "8MB", "--count-rows")
KEYS = [name[:100] for name in HOSTILE]


def events(rows, key="", start=0, classes=("no", "yes"), names=("a", "b", "c", "d")):
    """The second class reports after 20 rows and the first after 80. Features swap at row 1,000."""
    rng, timeline = np.random.default_rng(start), []
    for row in range(start, start + rows):
        x = rng.normal(size=2)
        label = int(rng.logistic() < 3 * x[0])
        features = dict(zip(names[:2], x.tolist(), strict=True)) if row < 1100 else {}
        features |= dict(zip(names[2:], (-x).tolist(), strict=True)) if row >= 1000 else {}
        timeline.append((row, {"features": features, "id": row, "key": key}))
        timeline.append(
            (row + (20 if label else 80), {"label": classes[label], "id": row, "key": key})
        )
    return [event for at, event in sorted(timeline, key=lambda pair: pair[0]) if at < start + rows]


def post(service, batch, **headers):
    with httpx.Client(base_url=service.url, headers=headers, timeout=600, trust_env=False) as http:
        for start in range(0, len(batch), 1000):
            replies = http.post("/v1/events", json=batch[start : start + 1000]).json()
            assert not any("error" in reply for reply in replies)


def shows(seen, selector, text):
    seen.page.locator(selector).filter(has_text=text).wait_for()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("state"), *SMALL, "--challenger", "dogd") as service:
        yield service


def test_an_empty_page_fills_by_itself_with_the_services_figures(service, visit):
    seen = visit(f"{service.url}/#key=")
    shows(seen, "#empty", "No event has come yet.")
    seen.check()
    post(service, events(2000))
    stats = service.ask("/v1/stats")
    shows(seen, "#facts", "auto · 2,000 rows · 2 classes")
    shows(seen, ".tiles", f"{stats['metrics']['log_loss']:.4f}")
    text = seen.page.inner_text
    assert seen.page.locator("figure:visible").count() == 5
    outlook = stats["learner_stats"]["pending"]["accuracy"]["estimate"]
    assert f"{stats['pending']} rows wait for a label, and {outlook:.1%}" in text("#pending")
    waits = [its["median"] for its in stats["learner_stats"]["delays"]["by_class"].values()]
    assert f"{min(waits):.0f} rows to {max(waits):.0f} rows, by class" in text("#delays")
    assert "of its 8 MB" in text("#memory")
    assert "2 features came and 2 went" in text("#features")
    _, challenger = service.ask("/v1/models?key=")["models"]
    assert text("#challengers .answer") == challenger["comparison"]["message"]

    seen.page.get_by_role("button", name="Accuracy").click()
    post(service, events(100, start=2000))
    shows(seen, "#facts", "2,100 rows")
    assert text("#quality .title").startswith("Accuracy")
    seen.check()
    seen.resize(PHONE)
    seen.check()
    assert all(url.startswith((service.url, "data:")) for url in seen.requests)


def test_it_tells_what_is_on_disk_and_what_share_is_kept(tmp_path, visit):
    flags = "--learner=dogd", "--memory=200KB", "--spill-limit=100KB", "--count-rows"
    with Served(tmp_path, *flags) as service:
        post(service, [it for it in events(4000) if "features" in it])
        stats, seen = service.ask("/v1/stats"), visit(service.url)
        shows(seen, "#memory", f"{stats['spill']['pending']:,} more wait on disk")
        shows(seen, "#memory", f"Only {stats['kept_share']:.1%} of the pending rows are kept")
        shows(seen, "#memory", "To keep all, give a --spill-limit of about")
        seen.check()


def test_hostile_keys_classes_and_features_stay_text(service, visit):
    post(service, events(2000, KEYS[0], classes=HOSTILE[1:3], names=HOSTILE[2:6]))
    for count, key in enumerate(KEYS[1:], 1):
        post(service, events(count, key, classes=HOSTILE[-2:]))
    seen = visit(service.url, PHONE)
    listed = [its["key"] for its in service.ask("/v1/keys")["keys"]]
    for count, key in reversed([*enumerate(KEYS)]):
        seen.page.select_option("#keys", index=listed.index(key))
        shows(seen, "#facts", f"· {count or '2,000'} row")
        seen.check()
    assert seen.page.inner_text("h1") == KEYS[0]
    assert HOSTILE[2] in seen.page.inner_text("#features")
    assert seen.page.locator("#pending .ytick").filter(has_text='"><a href').count() == 1

    seen.page.goto(f"{service.url}/#key=%3Cimg+src%3Dx%3E")
    shows(seen, "#problem", "There is no key '<img src=x>'")
    assert seen.page.is_hidden("main")
    assert not seen.was_hacked()


def test_the_files_carry_a_policy_and_are_cached_until_they_change(service):
    with httpx.Client(base_url=service.url, timeout=60, trust_env=False) as http:
        assert (
            "default-src 'none'; script-src 'self';"
            in http.get("/").headers["content-security-policy"]
        )
        packed = http.get("/page/live.js")
        assert packed.headers["content-encoding"] == "gzip"
        assert http.get("/page/live.js", headers={"Accept-Encoding": ""}).text == packed.text
        again = http.get("/page/live.js", headers={"If-None-Match": packed.headers["etag"]})
        assert again.status_code == 304
        assert http.get("/page/report.html").status_code == 404


def test_young_rows_are_left_out_and_estimated(tmp_path, visit):
    silent = [event for event in events(3000) if event.get("label") != "no"]
    flags = ("--learner", "dogd", "--timeout", "1000", "--default-label", "no")
    with Served(tmp_path, *SMALL, *flags) as service:
        post(service, silent[:600])
        seen = visit(f"{service.url}/#key=")
        shows(seen, "#quality", "No row is mature yet")
        shows(seen, ".tiles", "no mature row yet")
        post(service, silent[600:])
        metrics = service.ask("/v1/stats")["metrics"]
        shows(seen, "#quality", f"{metrics['log_loss']:.4f} on all {metrics['mature']:,}")
        shows(seen, "#quality", f"will end near {metrics['estimate']['log_loss']:.4f}")
        shows(seen, "#quality .legend", "estimate for dogd")
        seen.check()


def test_a_token_a_plain_learner_a_restart_and_a_late_challenger(tmp_path, visit):
    token, flags = "a-long-enough-secret-token", (*SMALL, "--learner", "dogd")
    env, bearer = {"BELATED_TOKEN": token}, {"Authorization": f"Bearer {token}"}
    with Served(tmp_path, *flags, env=env) as service:
        post(service, events(600), **bearer)
        seen = visit(service.url)
        for guess in ("wrong", token):
            seen.page.fill("#token", guess)
            seen.page.keyboard.press("Enter")
            if guess == "wrong":
                shows(seen, "#problem", "refused that token")
        shows(seen, "#delays", "does not track delays")
        shows(seen, "#challengers", "has no challenger")
    shows(seen, "#problem", "cannot be reached. These figures are from")
    assert "600 rows" in seen.page.inner_text("#facts")

    with Served(
        tmp_path, *flags, "--port", service.port, "--challenger", "auto", env=env
    ) as service:
        post(service, events(1400, start=600), **bearer)
        shows(seen, "#facts", "2,000 rows")
        shows(seen, "#delays", "Pick the model auto above")
        shows(seen, "#challengers", "mature rows that both answered")
        assert seen.page.is_hidden("#problem")
        assert seen.page.locator("#quality .plot").evaluate("plot => plot.data[1].x[0]") > 600
        seen.errors[:] = [error for error in seen.errors if "Failed to load resource" not in error]
        seen.check()
    assert not any(token in url for url in (*seen.requests, seen.page.url))


@pytest.mark.slow
def test_a_key_beyond_the_list_can_be_typed(tmp_path, visit):
    with Served(tmp_path, "--memory", "100KB", "--learner", "dogd") as service:
        post(service, [{"key": f"k{n:03}", "id": 1, "features": {}} for n in range(210)])
        seen = visit(service.url)
        seen.page.fill("#other-key", "k209")
        seen.page.keyboard.press("Enter")
        shows(seen, "h1", "k209")
        shows(seen, "#quality", "No row has been both answered and labelled")
        seen.check()


def test_a_banner_shows_each_finding_of_its_key_as_text(tmp_path, visit):
    with Served(tmp_path, *SMALL, "--learner", "dogd") as service:
        post(service, events(900, classes=(HOSTILE[0], HOSTILE[0])))
        (finding,) = service.ask("/v1/stats")["health"]
        seen = visit(service.url, PHONE)
        shows(seen, "#health", "This model reports 1 problem")
        assert seen.page.text_content("#health li") == f"one_class_only {finding['message']}"
        seen.check()
        post(service, events(900, "sound"))
        seen.page.goto(f"{service.url}/#key=sound")
        shows(seen, "#facts", "900 rows")
        assert seen.page.is_hidden("#health")


def test_a_duration_has_its_own_figures(tmp_path, visit):
    with Served(tmp_path, "--memory", "8MB", "--task", "duration", "--within", "5,1m") as service:
        post(service, as_json(it for it in timed_events(600) if it[0] < 600))
        metrics = service.ask("/v1/stats")["metrics"]
        seen = visit(service.url)
        shows(seen, "#when", f"{metrics['within']['1m']['observed']:.1%} of rows ended within 1m")
        shows(seen, ".tiles", f"{metrics['concordance']:.4f}")
        shows(seen, "#pending", "wait")
        assert seen.page.locator("#quality figure").is_visible()
        assert "null" not in seen.page.inner_text("body")
        seen.check()
