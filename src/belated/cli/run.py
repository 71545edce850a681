"""`belated run`"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from belated.cli.flags import option
from belated.cli.state import require_state_extra, with_state_options
from belated.cli.terminal import OUTPUT_CLOSED, note
from belated.core.errors import ConfigError, shown
from belated.live.options import Options

if TYPE_CHECKING:
    from belated.live.sources.broker import Broker
    from belated.live.sources.connector import Connector
    from belated.live.sources.runner import Progress
    from belated.live.store import Store

_STDIN = "-"


class OnGap(StrEnum):
    STOP = "stop"
    OLDEST = "oldest"
    NEWEST = "newest"


@with_state_options
def run(
    options: Options,
    source: Annotated[
        str,
        typer.Argument(
            metavar="[SOURCE]",
            show_default=False,
            help="kafka://HOST:PORT or nats://HOST:PORT. Without it, JSON Lines on standard input.",
        ),
    ] = _STDIN,
    topic: Annotated[
        list[str] | None,
        option("NAME", "A topic or subject of features or labels. Repeat it."),
    ] = None,
    stream: Annotated[
        list[str] | None,
        option("NAME", "The NATS stream or mirror to read: one for all topics, or one for each."),
    ] = None,
    predictions: Annotated[
        str | None, option("NAME", "The topic or subject for predictions.")
    ] = None,
    dead_letters: Annotated[
        str | None,
        option(
            "NAME",
            "The topic or subject for refused messages. With standard input, a file "
            "(default: dead-letters.jsonl in the state folder).",
        ),
    ] = None,
    client_config: Annotated[
        Path | None,
        option("FILE", "Credentials and TLS for the broker, as name=value lines."),
    ] = None,
    on_gap: Annotated[
        OnGap,
        option("stop|oldest|newest", "If the broker has lost the stored position. Default: stop."),
    ] = OnGap.STOP,
    until_end: Annotated[
        bool, typer.Option("--until-end", help="Stop once the broker has nothing more.")
    ] = False,
    new_input: Annotated[
        bool,
        typer.Option("--new-input", help="Read all of standard input, even if it was read before."),
    ] = False,
    metrics_port: Annotated[
        int | None,
        option("N", "Serve Prometheus metrics.", min=1, max=65535),
    ] = None,
    metrics_host: Annotated[
        str | None,
        option("ADDRESS", "Where to serve them, with no token. Default: 127.0.0.1."),
    ] = None,
) -> None:
    """Learn from standard input, Kafka or NATS, losing nothing when killed."""
    from belated.live.sources.broker import parse_broker

    if metrics_host is not None and not metrics_port:
        raise ConfigError("--metrics-host needs --metrics-port. Give both.")
    if source == _STDIN:
        if topic or stream or predictions or client_config or until_end or on_gap != OnGap.STOP:
            raise ConfigError(
                "--topic, --stream, --predictions, --client-config, --on-gap and --until-end need "
                "a broker. Name it: kafka://HOST:PORT or nats://HOST:PORT."
            )
        connector = _pipe(options.state, dead_letters, new_input)
    else:
        if new_input:
            raise ConfigError("--new-input is for standard input. Leave it out.")
        connector = _connector_to(
            parse_broker(
                source, topic or [], predictions, dead_letters, client_config, stream or []
            )
        )

    from belated.live.sources.pipe import OutputClosedError
    from belated.live.sources.runner import Runner, StopSignal
    from belated.live.store import Store

    stop = StopSignal()
    try:
        with stop.on_signals(), Store(options) as store:
            runner = Runner(store, connector, stop, on_gap.value, until_end)
            with _serving(store, runner.progress, metrics_host or "127.0.0.1", metrics_port):
                runner.run()
    except OutputClosedError as error:
        note(str(error))
        raise typer.Exit(OUTPUT_CLOSED) from None
    if not stop.is_asked:
        runner.check_some_used()
    read, refused = runner.progress.messages, runner.progress.dead_letters
    note(f"Messages read: {read:,}. Dead letters: {refused:,}.")


def _pipe(folder: Path, dead_letters: str | None, is_new: bool) -> "Connector":
    require_state_extra("serve", "prometheus_client")
    from belated.live.sources.dead_letters import DEAD_LETTERS
    from belated.live.sources.pipe import Pipe

    return Pipe(folder, Path(dead_letters) if dead_letters else folder / DEAD_LETTERS, is_new)


def _connector_to(broker: "Broker") -> "Connector":
    if broker.kind == "kafka":
        require_state_extra("kafka", "confluent_kafka", "prometheus_client")
        from belated.live.sources.kafka import Kafka

        return Kafka(broker)
    require_state_extra("nats", "nats", "prometheus_client")
    from belated.live.sources.nats import Nats

    return Nats(broker)


@contextmanager
def _serving(store: "Store", progress: "Progress", host: str, port: int | None) -> Iterator[None]:
    if port is None:
        yield
        return
    from prometheus_client import start_http_server

    from belated.live.metrics import registry

    metrics = registry(store)
    metrics.register(progress)
    try:
        server, _ = start_http_server(port, host, metrics)
    except (OSError, UnicodeError) as error:
        raise ConfigError(
            f"Cannot serve metrics on {shown(host)}, port {port}: "
            f"{getattr(error, 'strerror', error)}. Give another --metrics-host or --metrics-port."
        ) from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
