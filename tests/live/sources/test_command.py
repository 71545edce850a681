"""`belated run` itself: its flags and its signals."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from subprocess import PIPE

import httpx
import psutil
import pytest
from typer.testing import CliRunner

import belated
from belated.cli import app
from belated.live.sources.broker import parse_broker
from belated.live.sources.runner import Runner
from benchmarks import whole_journal
from benchmarks.journal_entries import read_journal
from benchmarks.local_brokers import free_port, wait_until
from benchmarks.stream_faults import Traffic, command

TOPICS = "--topic rows --predictions out --dead-letters dead"
NOWHERE = "127.0.0.1:1"  # never reached: each of these is refused first


@contextmanager
def running(*arguments, **streams):
    with subprocess.Popen([*arguments, "--learner", "dogd"], **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def on_pipe(folder):
    return sys.executable, "-m", "belated", "run", "--state", str(folder)


def refusal(line, folder):
    result = CliRunner().invoke(app, ["run", "--state", str(folder / "state"), *line.split()])
    assert result.exit_code == 2, result.output
    assert not (folder / "state").exists()
    return result.stderr


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("--topic rows", "need a broker"),
        ("--stream ROWS", "need a broker"),
        ("--metrics-host 127.0.0.1", "needs --metrics-port"),
        (f"kafka://{NOWHERE} {TOPICS} --stream A", "for NATS"),
        (f"nats://{NOWHERE} {TOPICS} --stream a.b", "cannot be a stream"),
        (f"nats://{NOWHERE} {TOPICS} --stream A --stream B", "one for each"),
        ("events.jsonl", "< FILE"),
        (f"kafka:// {TOPICS}", "kafka://HOST:PORT"),
        (f"nats://127.0.0.1:99999 {TOPICS}", "nats://HOST:PORT"),
        (f"nats://me:hunter2@{NOWHERE} {TOPICS}", "takes no credentials"),
        (f"kafka://{NOWHERE} --topic rows", "--dead-letters"),
        (f"kafka://{NOWHERE} {TOPICS} --new-input", "for standard input"),
        (f"kafka://{NOWHERE} {TOPICS} --topic out", "overlap"),
        (f"nats://{NOWHERE} {TOPICS} --topic *", "overlap"),
        (f"nats://{NOWHERE} {TOPICS} --topic a.> --topic a.b.c", "overlap"),
        (f"nats://{NOWHERE} {TOPICS} --predictions a.*", "cannot be a topic"),
        (f"kafka://{NOWHERE} {TOPICS} --topic a,b", "cannot be a topic"),
        (f"kafka://{NOWHERE} {TOPICS} --client-config absent", "Cannot read"),
    ],
)
def test_wrong_flags_are_refused(line, remedy, tmp_path):
    message = refusal(line, tmp_path)
    assert remedy in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ("user=me\nhunter2", "Line 2"),
        ("pasword=hunter2", "no setting 'pasword'"),
        ("tls.ca=hunter2", "PEM files"),
        ("creds=hunter2", ".creds file"),
        (f"creds={__file__}", ".creds file"),
    ],
)
def test_wrong_client_settings_are_refused_without_their_values(settings, remedy, write, tmp_path):
    message = refusal(f"nats://{NOWHERE} {TOPICS} --client-config {write(settings)}", tmp_path)
    assert remedy in message
    assert "hunter2" not in message


def test_client_settings_come_from_a_file_and_then_the_environment(write, monkeypatch):
    monkeypatch.setenv("BELATED_KAFKA_SASL_PASSWORD", "a=b #c")
    monkeypatch.setenv("BELATED_KAFKA_LOG__LEVEL", "3")
    file = write("\ufeff# ours\r\n\r\nsasl.username = me=I\r\nsasl.password=old\r\n")
    broker = parse_broker(f"kafka://{NOWHERE}", ["rows"], "out", "dead", file)
    assert broker.client == {"sasl.username": "me=I", "sasl.password": "a=b #c", "log_level": "3"}
    assert "a=b" not in repr(broker) + broker.hide_secrets("wrong: a=b #c")


@pytest.mark.parametrize(("kind", "module"), [("kafka", "confluent_kafka"), ("nats", "nats")])
def test_a_missing_extra_is_named(kind, module, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'".[{kind}]"' in refusal(f"{kind}://{NOWHERE} {TOPICS}", tmp_path)


def test_a_slow_pipe_is_answered_line_by_line_with_metrics_until_sigterm(tmp_path):
    port = str(free_port())
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "bufsize": 0}
    with running(*on_pipe(tmp_path), "--metrics-port", port, **pipes) as process:
        for row in range(3):
            process.stdin.write(b'oops\n{"id": %d, "features": {}}\n' % row)
            assert json.loads(process.stdout.readline())["id"] == row
        metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=60).text
        process.terminate()
        assert process.wait(120) == 0
        assert b"Messages read: 6. Dead letters: 3." in process.stderr.read()
    assert "belated_run_dead_letters_total 3.0" in metrics
    assert 'belated_events_total{outcome="answered"} 3.0' in metrics


@pytest.mark.parametrize("host", [None, "127.0.0.2"])
def test_metrics_are_served_on_the_one_address(tmp_path, monkeypatch, host):
    def scrape(_):
        listening = [it.laddr for it in psutil.Process().net_connections() if it.status == "LISTEN"]
        assert [it.ip for it in listening if it.port == port] == [host or "127.0.0.1"]
        url = f"http://{host or '127.0.0.1'}:{port}/metrics"
        assert "belated_run_connected" in httpx.get(url, trust_env=False, timeout=60).text

    port = free_port()
    monkeypatch.setattr(Runner, "run", scrape)
    flags = [
        "--learner",
        "dogd",
        "--metrics-port",
        str(port),
        *["--metrics-host", host] * bool(host),
    ]
    result = CliRunner().invoke(app, ["run", "--state", str(tmp_path), *flags])
    assert result.exit_code == 0, result.exception


def test_a_run_whose_one_message_is_refused_fails_and_an_empty_one_does_not(nats, site_on):
    site = site_on(nats)
    nats.send(site.topics.features, [b"oops"])
    line = command(site.folder, nats.address, site.topics)[len(whole_journal.COMMAND) :]
    line += ["--learner", "dogd", "--until-end"]
    first, second = (CliRunner().invoke(app, line) for _ in range(2))
    assert (first.exit_code, second.exit_code) == (2, 0)
    assert "Send valid JSON" in first.stderr.partition("Every message was refused")[2]


def test_a_closed_output_ends_the_run_without_a_traceback(tmp_path):
    with running(*on_pipe(tmp_path), stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.close()
        process.stdin.write(b'{"id": 1, "features": {}}\n')
        process.stdin.flush()
        assert process.wait(120) == 128 + signal.SIGPIPE
        assert process.stderr.read().endswith(b"with the predictions it missed.\n")


@pytest.mark.slow
def test_a_file_piped_again_after_a_kill_is_learned_once(tmp_path, write):
    traffic = Traffic()
    for _ in range(60):
        traffic.next(100)
    source, answers = write(b"\n".join(traffic.events)), []
    run = (*whole_journal.COMMAND, "run", "--state", tmp_path / "state")
    flags = ("--count-rows", "--retry-window", "1")
    for is_killed in (True, False):
        with (
            source.open("rb") as lines,
            running(*run, *flags, stdin=lines, stdout=PIPE) as process,
        ):
            if is_killed:
                answers += [process.stdout.readline() for _ in range(2000)]
                process.kill()
            answers += process.stdout
            assert process.wait() == (-signal.SIGKILL if is_killed else 0)
    events, model = [json.loads(it) for it in traffic.events], belated.Model("dogd")
    assert [entry.event for entry in read_journal(tmp_path / "state")] == events
    expected = []
    for event in events:
        if "label" in event:
            model.label(event["id"], event["label"])
        else:
            expected.append(model.observe(event["id"], event["features"]).proba)
    assert [json.loads(it)["proba"] for it in dict.fromkeys(answers)] == expected


@pytest.mark.slow
def test_sigterm_publishes_all_that_was_learned(broker, site_on):
    site = site_on(broker)
    site.send_rows(range(20_000))
    with running(*command(site.folder, broker.address, site.topics)) as process:
        wait_until(lambda: process.poll() or broker.received(site.topics.predictions))
        process.terminate()
        assert process.wait(120) == 0
    assert sorted(it["id"] for it in site.predictions()) == site.learned()
