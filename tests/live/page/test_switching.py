"""What the page says of challengers and of young keys, at both widths."""

import pytest

from belated import Client
from benchmarks.served import Served
from tests.browser import DESKTOP, PHONE
from tests.live.page.test_live_page import SMALL, events, post, shows

each_width = pytest.mark.parametrize("width", [DESKTOP, PHONE])
JOINED, ROWS = 1500, 4000


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """`fresh` joins at a restart, when 1,500 rows have come and some of their labels have not."""
    state, stream = tmp_path_factory.mktemp("state"), events(ROWS, "m")
    cut = next(at for at, event in enumerate(stream) if event["id"] == JOINED)
    with Served(state, *SMALL, "--learner", "prod=dogd:step=0.0001") as service:
        post(service, stream[:cut])
    with Served(state, "--challenger", "fresh=auto") as service:
        post(service, stream[cut:])
        yield service


def lines(seen, panel):
    """The x of each line, by its name."""
    traces = seen.page.locator(f"{panel} .plot").evaluate(
        "plot => plot.data.map(({hovertext, x}) => [hovertext[0].split('<br>')[0], x])"
    )
    return dict(traces)


@each_width
def test_a_late_challenger_is_drawn_on_the_champions_rows(service, visit, width):
    seen = visit(f"{service.url}/#key=m", width)
    shows(seen, "#facts", "prod (dogd:step=0.0001) · 4,000 rows")
    quality, compared = lines(seen, "#quality"), lines(seen, "#challengers")
    assert JOINED < quality["fresh"][0] < JOINED + 100
    assert len(quality["fresh"]) > 8
    assert {*quality["fresh"][1:-1]} <= {*quality["prod"]}
    assert compared["fresh"] == compared["prod"] == quality["fresh"]
    seen.check()


@each_width
def test_the_panel_gives_the_services_verdict_and_interval(service, visit, width):
    its = service.ask("/v1/models?key=m")["models"][1]["comparison"]
    seen = visit(f"{service.url}/#key=m", width)
    shows(seen, "#challengers .answer", "fresh is better than prod")
    assert seen.page.inner_text("#challengers .answer") == its["message"]
    interval = f"{its['low']:.4f} to {its['high']:.4f}".replace("-", "\u2212")
    cells = seen.page.locator("#challengers td").all_text_contents()
    assert (cells[:2], cells[-1]) == (["fresh", "Better"], interval)
    seen.check()


@each_width
def test_two_labelled_rows_name_no_winner(service, visit, width):
    client = Client(service.url, key=f"two {width}")
    for row in range(3):
        client.observe(row, {"a": row})
        client.label(row, "ab"[row % 2])
    seen = visit(f"{service.url}/#key=two+{width}", width)
    shows(seen, "#challengers .answer", "Too early to tell")
    assert "better" not in seen.page.inner_text("#challengers").lower()
    assert seen.page.is_hidden("#challengers figure")
    seen.check()


@each_width
def test_a_key_with_a_few_labels_gets_true_sentences(service, visit, width):
    client = Client(service.url, key=f"few {width}")
    client.observe(0, {"a": 0})
    seen = visit(f"{service.url}/#key=few+{width}&model=fresh", width)
    shows(seen, "#delays", "No label has come yet.")
    for rows, said in ((range(1), "1 label has come"), (range(1, 40), "The median wait is")):
        for row in rows:
            client.observe(row, {"a": row})
            client.label(row, "ab"[row % 2])
        seen.page.reload()
        shows(seen, "#delays", said)
        assert "never come" not in seen.page.inner_text("#delays")  # since every one has
    seen.check()


@each_width
def test_each_model_has_its_own_pending_rows_and_estimate(service, visit, width):
    stats = service.ask("/v1/stats?key=m")
    fresh = stats["challengers"]["fresh"]
    seen = visit(f"{service.url}/#key=m", width)
    shows(seen, "#pending", "Pick the model fresh above")
    assert seen.page.inner_text("#pending .answer") == f"{stats['pending']} rows wait for a label."
    assert seen.page.is_hidden("#pending figure")
    seen.page.select_option("#models", label="fresh (challenger)")
    shows(seen, "#facts", f"fresh (auto) · a challenger · {fresh['rows']:,} rows")
    right = fresh["learner_stats"]["pending"]["accuracy"]["estimate"]
    shows(seen, "#pending", f"{fresh['pending_labels']} rows wait for a label, and {right:.1%}")
    assert seen.page.is_visible("#pending figure")
    seen.check()
    seen.page.goto(f"{service.url}/#key=m&model=gone")
    shows(seen, "#problem", "There is no model gone, so this is the champion.")


@each_width
def test_it_stays_on_its_key_while_others_are_added(service, visit, width):
    first = service.ask("/v1/keys")["keys"][0]["key"]
    seen = visit(service.url, width)
    shows(seen, "h1", first)
    Client(service.url, key=f"!{first}").observe(1, {})  # it sorts before all others
    seen.until(f"document.querySelector('#keys').options[0].textContent === '!{first}'")
    assert seen.page.text_content("h1") == first
    seen.check()
