"""The process: tokens, signals, a full disk, and the commands beside it."""

import asyncio
import json
import resource
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
from typer.testing import CliRunner

import belated
from belated.cli import app
from belated.live.backup import read_model, reading
from belated.live.http import bodies, server
from belated.live.http.app import App
from benchmarks import faults
from benchmarks.served import Served, ask
from tests.live.feeding import (
    labelled,
    model_stats,
    open_store,
    probabilities,
    send,
    stream,
    uninterrupted,
)

SMALL = ("--learner", "dogd", "--memory", "2MB")
EVENT = {"id": 1, "label": "a"}


def command(*arguments, **env):
    return CliRunner().invoke(app, [*map(str, arguments)], env={"BELATED_TOKEN": None} | env)


def client_of(service):
    return httpx.Client(base_url=service.url, timeout=120, trust_env=False)


def eventually(has_happened):
    deadline = time.monotonic() + 120
    while not has_happened():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "localhost.example"])
def test_another_address_needs_a_token(tmp_path, monkeypatch, host):
    monkeypatch.delattr(server, "_bound")  # so that a fault here cannot open a port
    result = command("serve", "--state", tmp_path / "state", "--host", host)
    assert (result.exit_code, "needs a token" in result.output) == (2, True)
    assert not (tmp_path / "state").exists()


def test_a_token_comes_from_a_file_or_else_the_environment(write, monkeypatch):
    monkeypatch.setenv("BELATED_TOKEN", "from-the-environment")
    assert server.read_token(None) == "from-the-environment"
    assert server.read_token(write("\ufefffrom-a-file\r\n")) == "from-a-file"
    for content in ("", " \n", "two\nlines", b"\xff", "x" * 5000):
        with pytest.raises(belated.BelatedError, match="does not hold a token"):
            server.read_token(write(content))
    monkeypatch.setenv("BELATED_TOKEN", "")
    with pytest.raises(belated.BelatedError, match="BELATED_TOKEN does not hold"):
        server.read_token(None)


def test_the_token_guards_all_data(tmp_path):
    with Served(tmp_path, *SMALL, env={"BELATED_TOKEN": "right"}) as service:
        client = client_of(service)
        for wrong in ("", "Bearer", "Bearer righ", "Bearer rightt", "Basic right", "right"):
            reply = client.post("/v1/events", json=EVENT, headers={"authorization": wrong})
            assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
        for path in ("/v1/stats", "/v1/keys", "/metrics", "/openapi.json"):
            assert client.get(path).status_code == 401
        assert client.get("/page/%2e%2e/v1/stats").status_code == 404
        for path in ("/healthz", "/", "/page/live.js"):
            assert client.get(path).status_code == 200
        client.headers.update({"authorization": "bearer right", "host": "any.example"})
        assert client.get("/v1/stats").json()["rows"] == 0
        assert client.post("/v1/events", json=EVENT).status_code == 200
        assert "right" not in service.log


def test_sigterm_finishes_a_request_under_way_and_leaves_nothing_to_replay(tmp_path):
    body = json.dumps(EVENT).encode()
    with Served(tmp_path, *SMALL) as service:
        for taken, problem in ((0, "in use by another"), (service.port, "Cannot listen")):
            second = command("serve", "--state", tmp_path, "--port", taken)
            assert (second.exit_code, problem in second.output) == (2, True)
        address = ("127.0.0.1", service.port)
        with socket.create_connection(address, timeout=120) as connection:
            head = b"POST /v1/events HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
            connection.sendall(head % len(body))
            assert b" 100 " in connection.recv(99)
            service.process.terminate()

            def is_closed():
                with socket.socket() as probe:
                    return probe.connect_ex(address) != 0

            eventually(is_closed)
            connection.sendall(body)
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert service.process.wait(120) == 0
    with open_store(tmp_path) as store:
        assert (store.stats()["rows"], store.summary()["journal_backlog"]) == (1, 0)


def test_sigterm_waits_for_an_event_that_is_being_committed(tmp_path):
    stopping = (
        "import os, time, belated.cli as c; from belated.live.store import Store as S; w = S.write;"
        "S.write = lambda *a: (os.kill(os.getpid(), 15), time.sleep(0.5), w(*a))[2]; c.main()"
    )
    with Served(tmp_path, *SMALL, program=("-c", stopping, "serve")) as service:
        connection = service.connect()
        assert ask(connection, "/v1/events", EVENT) == {"id": 1, "accepted": True}
        assert (service.process.wait(120), "Error" in service.log) == (0, False)


def hasty_service(folder):
    """Requests have one second to arrive, and connections may idle for four."""
    program = (
        "import belated.cli as c; from belated.live.http import connections, server;"
        "connections.SECONDS_TO_SEND, server._SECONDS_IDLE = 1, 4; c.main()"
    )
    return Served(folder, *SMALL, program=("-c", program, "serve"))


def test_a_request_that_never_ends_is_cut_off(tmp_path):
    with hasty_service(tmp_path) as service:
        head = b"POST /v1/events HTTP/1.1\r\nContent-Length: 99\r\n\r\n{"
        address = ("127.0.0.1", service.port)
        slow = {
            sent: socket.create_connection(address, timeout=120) for sent in (b"", head[:9], head)
        }
        for sent, connection in slow.items():
            connection.sendall(sent)
        for connection in slow.values():
            with connection, suppress(ConnectionResetError):
                assert connection.recv(1) == b""
        assert service.stop() == 0
        assert "Traceback" not in service.log


def test_each_request_has_its_own_time_to_arrive_and_an_idle_connection_is_closed(tmp_path):
    with hasty_service(tmp_path) as service:
        idle, dripping = service.connect(), service.connect()
        for pause in (1.5, 0):
            for connection in (idle, dripping):
                assert ask(connection, "/v1/events", EVENT)["accepted"]
            time.sleep(pause)
        dripping.sock.sendall(b"GET /healthz HTTP/1.1\r\nX: ")
        with pytest.raises(ConnectionError):  # noqa: PT012
            for _ in range(600):
                dripping.sock.sendall(b"x")
                time.sleep(0.1)
        assert idle.sock.recv(1) == b""


def test_a_full_queue_answers_at_once_and_those_that_waited_share_a_commit(tmp_path, monkeypatch):
    monkeypatch.setattr(bodies, "_MAX_BYTES_AT_ONCE", 1000)

    async def scene(store):
        is_writing, may_go, write = threading.Event(), threading.Event(), store.write
        store.write = lambda events: (is_writing.set(), may_go.wait(120), write(events))[2]
        transport = httpx.ASGITransport(App(store, None, max_queue=4))
        client = httpx.AsyncClient(transport=transport, base_url="http://localhost")

        def post(row):
            return asyncio.create_task(client.post("/v1/events", json=EVENT | {"id": row}))

        first = post(0)
        await asyncio.to_thread(is_writing.wait, 120)
        assert "large requests" in (await post("i" * 970)).json()["error"]
        others = [post(row) for row in range(1, 5)]
        (refused,), _ = await asyncio.wait(others, return_when=asyncio.FIRST_COMPLETED)
        assert (refused.result().status_code, refused.result().headers["retry-after"]) == (429, "1")
        assert (await client.get("/healthz")).status_code == 200
        may_go.set()
        await asyncio.gather(first, *others)
        assert (store.stats()["rows"], store.summary()["commits"]) == (4, 2)
        assert (await post("i" * 970)).status_code == 200

    with open_store(tmp_path) as store:
        asyncio.run(scene(store))


@contextmanager
def small_disk(folder):
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")

    @contextmanager
    def full(_):
        with pytest.raises(OSError, match="No space"):
            (folder / "filler").write_bytes(bytes(5_000_000))
        yield
        (folder / "filler").unlink()

    try:
        yield full
    finally:
        subprocess.run(["umount", folder], check=True)


@contextmanager
def file_size_limit(_):
    if sys.platform != "linux":
        pytest.skip("needs prlimit")

    @contextmanager
    def full(pid):
        limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)

    yield full


@pytest.mark.parametrize("disk", [small_disk, file_size_limit])
def test_a_full_disk_refuses_writes_answers_reads_and_recovers(tmp_path, disk):
    events = stream(rows=300)
    with disk(tmp_path) as full, Served(tmp_path / "s", *SMALL, "--snapshot-every", 250) as service:
        client = client_of(service)
        replies = service.ask("/v1/events", events[:200])
        stats = model_stats(service.ask("/v1/stats"))
        answer = service.ask("/v1/predict", {"features": {"x0": 1}})
        with full(service.process.pid):
            for refused in (events[200:], events[200:], events[200]):
                refusal = client.post("/v1/events", json=refused)
                assert refusal.headers["retry-after"] == "1"
                assert (refusal.status_code, "disk space" in refusal.text) == (503, True)
                assert model_stats(service.ask("/v1/stats")) == stats
                assert service.ask("/v1/predict", {"features": {"x0": 1}}) == answer
            assert service.ask("/healthz") == {"status": "read-only"}
            assert "belated_writable 0.0" in client.get("/metrics").text
        eventually(lambda: service.ask("/healthz") == {"status": "ok"})
        replies += service.ask("/v1/events", events[200:])
        service.kill()
        answers, models = uninterrupted(events)
        assert probabilities(replies) == answers
        assert read_model(tmp_path / "s").stats() == models[""].stats()


NO_COMPILING = (
    "import belated.cli as c, belated.live.http.server as s;"
    "from belated.core.jit.compiled import Kernel as K; configure = s._configure;"
    "s._configure = lambda *a: (setattr(K, '_build', None), configure(*a))[1]; c.main()"
)


def test_the_first_overflow_has_nothing_to_compile(tmp_path):
    flags = ("--learner", "dogd", "--memory", "200KB")
    with Served(tmp_path, *flags, program=("-c", NO_COMPILING, "serve")) as service:
        events = labelled(3000, waits={"yes": 1500, "no": 2000})
        assert not any("error" in reply for reply in service.ask("/v1/events", events))
        stats = service.ask("/v1/stats")
        assert (stats["spill"]["pending"] > 1000, stats["completed"] > 1000) == (True, True)


def test_time_outs_fire_while_no_request_comes_and_nothing_is_left_to_compile(tmp_path):
    flags = ("--timeout", "1s", "--default-label", "a", "--snapshot-every", 500, "--memory", "1MB")
    with Served(tmp_path, *flags, program=("-c", NO_COMPILING, "serve")) as service:
        events = [event | {"time": None} for event in stream(rows=1500)]
        assert not any("error" in reply for reply in service.ask("/v1/events", events))
        eventually(lambda: service.ask("/v1/stats")["pending"] == 0)
        assert service.ask("/v1/stats")["defaulted"] > 0
        assert (service.stop(), "Error" in service.log) == (0, False)


@pytest.mark.slow
@pytest.mark.parametrize(("task", "spills"), [("classification", False), ("regression", True)])
def test_kills_under_load_show_in_no_answer(tmp_path, task, spills):
    counts = faults.run(tmp_path, 4, 1, task, spills, has_entities=spills)
    assert bool(counts["Rows on disk at the end"]) == spills
    assert counts["Events"] > 1000
    assert faults.faults(counts) == 0, counts


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("export --state {state} {out}", "Give belated export a --key that it has, such as 'k'"),
        ("export --state {state} --key k --learner lach {out}", "It has: dogd"),
        ("export --state {state} --key k {state}/journal.sqlite", "inside the state folder"),
        ("export --state {out} {out}.belated", "not a state folder"),
        ("backup --state {state} {state}/..", "exists already"),
        ("backup --state {state} {state}/copy", "inside the state folder"),
        ("serve --port 0 --state {state}/journal.sqlite", "Give a folder"),
        ("serve --port 0 --state {out} --model {state}/journal.sqlite", "not a belated snapshot"),
        ("serve --port 0 --state {out} --token-file {out}", "Cannot read"),
    ],
)
def test_commands_tell_what_is_wrong(tmp_path, arguments, problem):
    with open_store(tmp_path / "state") as store:
        send(store, [EVENT | {"key": "k"}])
    places = {"state": tmp_path / "state", "out": tmp_path / "out"}
    result = command(*(argument.format(**places) for argument in arguments.split()))
    assert result.exit_code == 2
    assert problem in result.output


@contextmanager
def read_only_view(folder, place):
    place.mkdir()
    mount = ["mount", "--bind", "-o", "ro", folder, place]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    try:
        yield place
    finally:
        subprocess.run(["umount", place], check=True)


@pytest.mark.parametrize("kind", ["backup", "killed", "killed, no index", "running"])
def test_a_folder_on_a_read_only_mount_is_exported_and_copied_whole(tmp_path, kind):
    events, state, folder = stream(rows=40), tmp_path / "state", tmp_path / "copy"
    with ExitStack() as stack:
        if kind == "running":
            stack.enter_context(Served(folder, *SMALL)).ask("/v1/events", events)
        else:
            send(stack.enter_context(open_store(state)), events)
        if kind == "backup":
            assert command("backup", "--state", state, folder).exit_code == 0
        elif "killed" in kind:  # the commits are only in the write-ahead log
            lost = shutil.ignore_patterns("*-shm") if "no index" in kind else None
            shutil.copytree(state, folder, ignore=lost)
        with read_only_view(folder, tmp_path / "mount") as view:
            for name in ("export", "backup"):
                result = command(name, "--state", view, tmp_path / name)
                assert result.exit_code == 0, result.output
    expected = uninterrupted(events)[1][""].stats()
    assert belated.load(tmp_path / "export").stats() == expected
    assert read_model(tmp_path / "backup").stats() == expected


def test_no_writer_starts_while_a_read_only_mount_of_its_folder_is_read(tmp_path):
    with open_store(tmp_path / "state") as store:
        send(store, [EVENT])
    with read_only_view(tmp_path / "state", tmp_path / "mount") as view, reading(view):  # noqa: SIM117
        with pytest.raises(belated.BelatedError, match="in use by another"):
            open_store(tmp_path / "state")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "starlette", None)
    assert '"serve" extra' in command("serve", "--state", tmp_path).output
