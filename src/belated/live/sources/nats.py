"""NATS JetStream. The client is asynchronous, and runs only while the run loop waits for it."""

import asyncio
import json
import ssl
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.errors import SecureConnFailedError, SecureConnRequiredError, SecureConnWantedError
from nats.js.api import StreamInfo
from nats.js.errors import APIError, NotFoundError, ServiceUnavailableError

from belated.core.errors import ConfigError, shown
from belated.live.journal.records import Output
from belated.live.sources.broker import Broker, overlap
from belated.live.sources.connector import Messages, OutageError, Positions, RefusedError
from belated.live.sources.nats_subject import REQUEST_TIMEOUT, SubjectReader
from belated.live.sources.partitions import can_merge, merge

_SETTINGS = ("user", "password", "token", "creds", "tls.ca", "tls.cert", "tls.key", "domain")
_HEADER_BYTES = 32  # around a message's id
_TOO_LARGE = 10054  # JetStream's code for a message over the stream's limit
_NO_JETSTREAM = (None, 10039, 10076)  # nothing answers; it is off for the account; for the server
_TOO_MANY_CONSUMERS = 10026  # which passes when that of a killed run expires
_TLS_FAILED = (ssl.SSLError, SecureConnFailedError, SecureConnRequiredError, SecureConnWantedError)

_T = TypeVar("_T")


class Nats:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._login = _login(broker.client)
        self._runner: asyncio.Runner | None = None

    def open(self, positions: Positions) -> None:
        self._runner, self._client = asyncio.Runner(), Client()
        self._readers: list[SubjectReader] = []
        self._error: Exception | None = None
        self._run(self._open(positions))

    def read(self, wait: float) -> Messages:
        buffers = [reader.buffer for reader in self._readers]
        if not can_merge(buffers):
            self._run(self._fetch(wait))
        return merge(buffers)

    def publish(self, outputs: Sequence[Output]) -> list[Output]:
        return self._run(self._publish(outputs))

    def close(self) -> None:
        if self._runner:
            for close in (*(reader.close for reader in self._readers), self._client.close):
                with suppress(OutageError):
                    self._run(asyncio.wait_for(close(), 1))
            self._runner.close()
            self._runner = None

    def _run(self, work: Coroutine[Any, Any, _T]) -> _T:
        assert self._runner
        try:
            return self._runner.run(work)
        except APIError as error:
            raise self._api_failure(error) from None
        except (NatsError, OSError) as error:
            cause = self._error or error
            text = self._broker.hide_secrets(str(cause).removeprefix("nats: ") or "no answer")
            if isinstance(cause, _TLS_FAILED) or "violation" in str(cause).lower():
                problem = f"NATS does not let this client in: {text}. Check the client's settings."
                raise RefusedError(problem) from None
            raise OutageError(f"Cannot use {self._broker}: {text}.") from None

    def _api_failure(self, error: APIError) -> OutageError:
        if isinstance(error, ServiceUnavailableError) and error.err_code in _NO_JETSTREAM:
            return RefusedError(
                f"JetStream does not answer at {self._broker}. Turn it on for the server "
                "(nats-server -js) and for this account, and check the setting domain."
            )
        if 400 <= (error.code or 0) < 500 and error.err_code != _TOO_MANY_CONSUMERS:
            return RefusedError(
                f"JetStream refuses a request: {error.description}. Check the stream's settings "
                "and the account's limits."
            )
        return OutageError(f"Cannot use {self._broker}: {error.description}.")

    async def _open(self, positions: Positions) -> None:
        # The client's own reconnection would hide that messages in flight were lost.
        await self._client.connect(
            [f"nats://{server}" for server in self._broker.servers],
            name="belated",
            error_cb=self._on_error,
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            **self._login,
        )
        self._error, self._wakeup = None, asyncio.Event()
        domain = self._broker.client.get("domain")
        self._streams = self._client.jetstream(domain=domain, timeout=REQUEST_TIMEOUT)
        for subject in (self._broker.predictions, self._broker.dead_letters):
            await self._stream_of(subject)
        for subject in self._broker.topics:
            stream = await self._input_stream(subject)
            reader = SubjectReader(self._client, domain, stream, subject, positions, self._wakeup)
            self._readers.append(reader)
            await reader.open()

    async def _on_error(self, error: Exception) -> None:
        self._error = error

    async def _input_stream(self, subject: str) -> StreamInfo:
        name = self._broker.streams.get(subject) or await self._stream_of(subject)
        try:
            stream = await self._streams.stream_info(name)
        except NotFoundError:
            raise RefusedError(f"There is no stream {shown(name)}. Check --stream.") from None
        settings = stream.config
        takes_others = settings.mirror or settings.sources or settings.subject_transform
        if not (takes_others or any(overlap(subject, own) for own in settings.subjects or ())):
            raise RefusedError(
                f"The stream {shown(name)} does not hold the subject {shown(subject)}. Check "
                "--stream and --topic."
            )
        return stream

    async def _stream_of(self, subject: str) -> str:
        try:
            stream = await self._streams.find_stream_name_by_subject(subject)
        except NotFoundError:
            other_way = ", or name a mirror with --stream" if subject in self._broker.topics else ""
            raise RefusedError(
                f"No stream holds the subject {shown(subject)}. Create one{other_way}."
            ) from None
        if not {"*", ">"}.isdisjoint(subject):
            await self._check_alone(subject, stream)
        return stream

    async def _check_alone(self, subject: str, stream: str) -> None:
        domain = self._broker.client.get("domain")
        request = f"$JS.{domain}.API.STREAM.NAMES" if domain else "$JS.API.STREAM.NAMES"
        reply = await self._client.request(
            request, json.dumps({"subject": subject}).encode(), REQUEST_TIMEOUT
        )
        if json.loads(reply.data).get("streams") != [stream]:
            raise RefusedError(
                f"{shown(subject)} spans several streams. Give a --topic for each, or choose one "
                "with --stream."
            )

    async def _fetch(self, wait: float) -> None:
        self._wakeup.clear()
        await self._ask()
        if not can_merge([reader.buffer for reader in self._readers]):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wakeup.wait(), wait)
            await self._ask()

    async def _ask(self) -> None:
        if self._client.is_closed:
            raise ConnectionError("the connection was lost")
        for reader in self._readers:
            await reader.fetch()
        for reader in self._readers:
            reader.collect()

    async def _publish(self, outputs: Sequence[Output]) -> list[Output]:
        inbox = self._client.new_inbox()
        receipts: asyncio.Queue[Msg] = asyncio.Queue()
        subscription = await self._client.subscribe(f"{inbox}.*", cb=receipts.put)
        too_large = []
        for at, output in enumerate(outputs):
            subject = self._broker.output_for(output.is_dead_letter)
            name = f"{subject} {output.origin}"  # lets the stream drop a repeat
            if len(output.body) + len(name.encode()) + _HEADER_BYTES > self._client.max_payload:
                too_large.append(output)
            else:
                headers = {"Nats-Msg-Id": name}
                await self._client.publish(subject, output.body, f"{inbox}.{at}", headers)
        for _ in range(len(outputs) - len(too_large)):
            if receipts.empty():
                receipt = await asyncio.wait_for(receipts.get(), REQUEST_TIMEOUT)
            else:
                receipt = receipts.get_nowait()
            output = outputs[int(receipt.subject.rpartition(".")[2])]
            if not self._is_stored(output, receipt):
                too_large.append(output)
        await subscription.unsubscribe()
        return too_large

    def _is_stored(self, output: Output, receipt: Msg) -> bool:
        """False if it is too large."""
        try:
            answer = json.loads(receipt.data)
        except ValueError:
            answer = None
        error = answer.get("error", {}) if isinstance(answer, dict) else {}
        if error.get("err_code") == _TOO_LARGE:
            return False
        if error or not isinstance(answer, dict) or "seq" not in answer:
            subject = shown(self._broker.output_for(output.is_dead_letter))
            cause = error.get("description", "no stream holds it")
            failure = RefusedError if error.get("code") == 400 else OutageError
            raise failure(f"Cannot write to the subject {subject}: {cause}.")
        return True


def _login(settings: dict[str, str]) -> dict[str, Any]:
    """The arguments of `Client.connect` that the user's settings stand for."""
    if unknown := sorted(settings.keys() - _SETTINGS):
        raise ConfigError(f"NATS has no setting {shown(unknown[0])}. Use {', '.join(_SETTINGS)}.")
    login: dict[str, Any] = {name: settings.get(name) for name in ("user", "password", "token")}
    if "creds" in settings:
        if not _holds_credentials(Path(settings["creds"])):
            raise ConfigError("The setting creds must be the path of a readable .creds file.")
        if not find_spec("nkeys"):
            raise ConfigError("The setting creds needs the package nkeys. Install it.")
        login["user_credentials"] = settings["creds"]
    if any(name.startswith("tls.") for name in settings):
        try:
            login["tls"] = context = ssl.create_default_context(
                cafile=settings.get("tls.ca") or None
            )
            if "tls.cert" in settings:
                context.load_cert_chain(settings["tls.cert"], settings.get("tls.key"), password="")
        except OSError as error:
            raise ConfigError(
                f"Cannot read the files of tls.ca, tls.cert and tls.key: {error.strerror}. "
                "Give the paths of PEM files."
            ) from None
    return login


def _holds_credentials(path: Path) -> bool:
    """The client would search any other file for ever."""
    try:
        content = path.read_bytes()
    except OSError:
        return False
    return b"BEGIN NATS USER JWT" in content and b"BEGIN USER NKEY SEED" in content
