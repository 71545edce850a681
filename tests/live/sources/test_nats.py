import json
import re
import shutil
import ssl
import subprocess

import pytest
from nats.js import api

from belated import BelatedError
from belated.live.sources import nats_subject
from belated.live.sources.connector import GapError
from benchmarks.local_brokers import wait_until
from benchmarks.stream_faults import Topics, connector_to

TOPICS = Topics("rows", "labels", "predictions", "dead")


def create_apart(server, **limits_of_predictions):
    for topic in TOPICS:
        server.create(topic, **limits_of_predictions if topic == "predictions" else {})


def test_a_wildcard_reads_every_subject_under_it(nats, site_on):
    site = site_on(nats)
    nats.create("shop.>")
    site.topics = site.topics._replace(features="shop.*.rows")
    for row, subject in enumerate(["shop.de.rows", "shop.de.other", "shop.fr.rows"]):
        nats.send(subject, [json.dumps({"id": row, "features": {}}).encode()])
    site.drain()
    assert site.learned() == [0, 2]


def test_a_wildcard_over_two_streams_is_refused(nats, site_on):
    site = site_on(nats)
    nats.create("de.rows")
    nats.create("fr.rows")
    site.topics = site.topics._replace(features="*.rows")
    with pytest.raises(BelatedError, match="several streams"):
        site.drain()


@pytest.mark.parametrize("retention", ["interest", "workqueue"])
def test_a_stream_that_forgets_what_it_delivers_is_refused(nats, site_on, retention):
    site = site_on(nats)
    nats.create("queue", retention=retention)
    site.topics = site.topics._replace(features="queue")
    with pytest.raises(BelatedError, match="retention is limits"):
        site.drain()


def test_retention_that_overtakes_a_running_reader_is_noticed(nats, site_on):
    site = site_on(nats)
    site.send_rows(range(9000))
    connector = connector_to(nats.address, site.topics)
    connector.open({})
    assert connector.read(1).events
    nats.expire(site.topics.features)
    site.send_rows([9000])
    with pytest.raises(GapError, match="to 9000 were deleted"):
        [connector.read(0.1) for _ in range(100)]
    connector.close()


def test_a_quiet_subject_keeps_up_with_its_stream(nats, site_on):
    site = site_on(nats)
    site.send_labels([0])
    site.start()
    site.until_read(1)
    site.send_rows(range(5))
    site.until(
        lambda: [reader.buffer.stored.next for reader in site.runner._connector._readers] == [7, 7]
    )
    site.stop()
    nats.expire(site.topics.features)
    site.drain()


def test_a_delivery_that_goes_missing_is_fetched_again(nats, site_on, monkeypatch, caplog):
    dropped, real = [], nats_subject.SubjectReader._on_delivery

    def drop_one(reader, message):
        if b'"id": 2' in message.data and not dropped:
            return dropped.append(message)
        return real(reader, message)

    monkeypatch.setattr(nats_subject.SubjectReader, "_on_delivery", drop_one)
    site = site_on(nats)
    site.send_rows(range(5))
    site.drain()
    assert "went missing" in caplog.text
    assert site.learned() == list(range(5))


def test_large_messages_come_in_pulls_of_bounded_size(nats, site_on):
    site = site_on(nats)
    site.send_rows(range(30), features={"text": "x" * 500_000})
    connector, sizes = connector_to(nats.address, site.topics), []
    connector.open({})
    while sum(sizes) < 30:
        sizes.append(len(connector.read(0.1).events))
    connector.close()
    assert max(sizes) < 10


def test_a_full_output_stream_is_waited_for(nats, site_on, caplog):
    create_apart(nats, max_msgs=3, discard="new")
    site = site_on(nats, topics=TOPICS)
    site.send_rows(range(5))
    site.start(until_end=True)
    site.until(lambda: "maximum messages exceeded" in caplog.text)
    settings = nats.call(nats.streams.stream_info("PREDICTIONS")).config
    nats.call(nats.streams.update_stream(settings, max_msgs=-1))
    site.join()
    assert sorted({it["id"] for it in site.predictions()}) == list(range(5))


def test_a_prediction_over_the_streams_limit_leaves_a_dead_letter(nats, site_on):
    create_apart(nats, max_msg_size=300)
    site = site_on(nats, topics=TOPICS)
    site.send_rows([1], id="x" * 500)
    site.send_rows([2])
    site.drain()
    assert [it["id"] for it in site.predictions()] == [2]
    assert "prediction is too large" in site.dead_letters()[0]["error"]
    assert json.loads((site.folder / "dead-letters.jsonl").read_text())["id"] == "x" * 500


def test_a_limit_for_each_subject_is_warned_of(nats, site_on, caplog):
    site = site_on(nats)
    nats.create("latest", max_msgs_per_subject=5)
    site.topics = site.topics._replace(features="latest")
    site.drain()
    assert "can go unnoticed" in caplog.text


def test_a_jetstream_domain(start_nats, site_on, write):
    server = start_nats("-c", str(write("jetstream { domain: hub }", "server.conf")))
    site = site_on(server)
    site.client_file = write("domain=hub")
    site.send_rows([1])
    site.drain()
    assert site.learned() == [1]


def test_pulls_keep_to_the_servers_limit(start_nats, site_on, write):
    server = start_nats("-c", str(write("jetstream { limits { max_request_batch: 7 } }", "a.conf")))
    site = site_on(server)
    site.send_rows(range(30))
    site.start()
    site.until_read(30)
    site.send_rows(range(30, 60))
    site.until_read(60)
    assert site.learned() == list(range(60))


def test_a_server_without_jetstream_is_named(nats, site_on):
    site = site_on(nats)
    nats.stop()
    nats.start(has_jetstream=False)
    with pytest.raises(BelatedError, match="nats-server -js"):
        site.drain()


def test_a_wrong_domain_is_named(nats, site_on, write):
    site = site_on(nats)
    site.client_file = write("domain=absent")
    with pytest.raises(BelatedError, match="check the setting domain"):
        site.drain()


def test_an_account_without_jetstream_is_named(start_nats, site_on, write):
    accounts = write("accounts { A { users: [{user: me, password: x}] } }", "a.conf")
    site = site_on(start_nats("-c", str(accounts), user="me", password="x"), topics=TOPICS)
    site.client_file = write("user=me\npassword=x")
    with pytest.raises(BelatedError, match="for this account"):
        site.drain()


def test_a_user_who_may_not_pull_is_told_at_the_start(start_nats, site_on, write, monkeypatch):
    monkeypatch.setattr(nats_subject, "REQUEST_TIMEOUT", 1.0)
    rights = 'permissions: {publish: {deny: "$JS.API.CONSUMER.MSG.>"}}'
    users = write(f"authorization {{ users: [{{user: me, password: x, {rights}}}] }}", "a.conf")
    site = site_on(start_nats("-c", str(users), user="me", password="x"))
    site.client_file = write("user=me\npassword=x")
    with pytest.raises(BelatedError, match="permissions violation"):
        site.drain()


def test_a_sealed_output_stream_is_named_at_the_start(nats, site_on):
    create_apart(nats)
    settings = nats.call(nats.streams.stream_info("PREDICTIONS")).config
    nats.call(nats.streams.update_stream(settings, sealed=True))
    site = site_on(nats, topics=TOPICS)
    site.send_rows([1])
    with pytest.raises(BelatedError, match="sealed"):
        site.drain()


def test_a_mirror_is_read_on_from_where_its_origin_was(nats, site_on):
    nats.create("rows", "labels")
    nats.create("predictions")
    nats.create("dead")
    nats.call(nats.streams.add_stream(name="COPY", mirror=api.StreamSource("ROWS")))
    site = site_on(nats, topics=TOPICS)
    site.send_rows(range(5))
    site.drain()
    site.send_rows(range(5, 9))
    site.send_labels([0])
    wait_until(lambda: nats.call(nats.streams.stream_info("COPY")).state.messages == 10)
    nats.expire("rows")  # only the mirror has them from here on
    site.streams = ["COPY"]
    site.drain()
    assert (site.learned(), site.learned("label")) == (list(range(9)), [0])


def test_a_subject_that_a_mirror_lacks_is_told_of(nats, site_on, caplog):
    nats.create("rows", "labels")  # nats-server 2.9 itself refuses a subject that the origin lacks
    nats.create("predictions", "dead")
    nats.call(nats.streams.add_stream(name="COPY", mirror=api.StreamSource("ROWS")))
    site = site_on(nats, topics=TOPICS)
    site.send_rows([1])
    wait_until(lambda: nats.call(nats.streams.stream_info("COPY")).state.messages)
    site.streams = ["COPY"]
    site.drain()
    assert site.learned() == [1]
    assert re.findall(r"no message of '(\w+)'", caplog.text) == ["labels"]


def test_each_topic_may_name_its_stream(nats, site_on):
    create_apart(nats)
    for shop in ("de", "fr"):
        nats.create(f"{shop}.rows")
        nats.send(f"{shop}.rows", [json.dumps({"id": shop, "features": {}}).encode()])
    site = site_on(nats, topics=TOPICS._replace(features="*.rows"))
    for site.streams, problem in (
        (["FR"], "does not hold the subject"),
        (["IT"], "no stream 'IT'"),
    ):
        with pytest.raises(BelatedError, match=problem):
            site.drain()
    site.streams = ["FR", "LABELS"]
    site.drain()
    assert site.learned() == ["fr"]


@pytest.mark.parametrize("is_the_streams_limit", [False, True])
def test_a_consumer_that_expires_behind_slow_output_is_made_again(
    nats, site_on, monkeypatch, is_the_streams_limit
):
    limits = {}
    if not is_the_streams_limit:
        monkeypatch.setattr(nats_subject, "_ABANDONED_SECONDS", 0.5)
    elif (nats.version.major, nats.version.minor) < (2, 10):
        pytest.skip("a stream has consumer_limits from nats-server 2.10 on")
    else:
        limits["consumer_limits"] = api.StreamConsumerLimits(inactive_threshold=1.0)
    nats.create("rows", "labels", **limits)
    nats.create("predictions", "dead")
    site_on(nats, topics=TOPICS).send_rows(range(5000))
    connector = connector_to(nats.address, TOPICS)
    connector.open({})
    events = [*connector.read(1).events]
    wait_until(lambda: not nats.call(nats.streams.stream_info("ROWS")).state.consumer_count)
    while len(events) < 5000:
        events += connector.read(0.1).events
    connector.close()
    assert [json.loads(event)["id"] for event in events] == list(range(5000))


def test_no_consumer_is_left_behind(nats, site_on):
    create_apart(nats)
    site_on(nats, topics=TOPICS).drain()
    assert nats.call(nats.streams.stream_info("ROWS")).state.consumer_count == 0


def test_a_password_comes_from_a_file_or_the_environment(
    start_nats, site_on, write, monkeypatch, caplog
):
    site = site_on(start_nats("--user", "me", "--pass", "hunter2", user="me", password="hunter2"))
    site.send_rows([1])
    site.client_file = write("user = me\npassword = hunter3\n")
    with pytest.raises(BelatedError, match="does not let this client in") as caught:
        site.drain()
    monkeypatch.setenv("BELATED_NATS_PASSWORD", "hunter2")
    site.drain()
    assert site.learned() == [1]
    assert "hunter" not in str(caught.value) + caplog.text


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
def test_tls_checks_both_sides(start_nats, site_on, write, tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    context = ssl.create_default_context(cafile=cert)
    context.load_cert_chain(cert, key)
    flags = ["--tlsverify", "--tlscert", cert, "--tlskey", key, "--tlscacert", cert]
    site = site_on(start_nats(*flags, tls=context))
    site.send_rows([1])
    with pytest.raises(BelatedError, match="certificate verify failed"):
        site.drain()
    site.client_file = write(f"tls.ca={cert}\ntls.cert={cert}\ntls.key={key}")
    site.drain()
    assert site.learned() == [1]


def test_a_server_without_tls_is_refused_if_tls_is_asked_for(nats, site_on, write):
    site = site_on(nats)
    site.client_file = write("tls.ca=")
    with pytest.raises(BelatedError, match="secure connection"):
        site.drain()
