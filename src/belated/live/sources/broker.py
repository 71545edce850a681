"""Which broker to use, its topics, and the client's settings, which may be secret."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

from belated.core.errors import ConfigError, shown

_SERVER = r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?"
_ADDRESS = re.compile(rf"(kafka|nats)://({_SERVER}(?:,{_SERVER})*)/?", re.ASCII)
_SECRET = re.compile(r"password|passphrase|secret|token$|\.pem$|\.config$")


@dataclass(frozen=True)
class Broker:
    kind: str
    servers: tuple[str, ...]
    topics: tuple[str, ...]
    predictions: str
    dead_letters: str
    client: dict[str, str] = field(repr=False)
    streams: dict[str, str]  # by topic, if the user named NATS's streams

    def __str__(self) -> str:
        return f"{self.kind}://{','.join(self.servers)}"

    def output_for(self, is_dead_letter: bool) -> str:
        return self.dead_letters if is_dead_letter else self.predictions

    def hide_secrets(self, report: object) -> str:
        """A client's own report, made fit for a log."""
        text = str(report)
        secrets = [value for name, value in self.client.items() if value and _SECRET.search(name)]
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text


def parse_broker(
    address: str,
    topics: Sequence[str],
    predictions: str | None,
    dead_letters: str | None,
    client_file: Path | None,
    streams: Sequence[str] = (),
) -> Broker:
    # The address is never quoted: it may hold a password.
    if "@" in address:
        raise ConfigError(
            "Other users can read a command line, so SOURCE takes no credentials. "
            "Put them in a --client-config file or the environment."
        )
    parts = _ADDRESS.fullmatch(address)
    if not parts or any(int(port) > 65535 for port in re.findall(r":(\d+)(?:[,/]|$)", address)):
        raise ConfigError(
            "SOURCE is kafka://HOST:PORT or nats://HOST:PORT, with commas between several hosts. "
            "To read a file, leave SOURCE out and redirect standard input: < FILE."
        )
    if not (topics and predictions and dead_letters):
        raise ConfigError(
            "A broker needs --topic for each topic to read, and --predictions and --dead-letters "
            "for the two to write."
        )
    kind, inputs = parts[1], tuple(dict.fromkeys(topics))
    _check_names(kind, inputs, (predictions, dead_letters))
    client = (_read_settings(client_file) if client_file else {}) | _from_environment(kind)
    servers, named = tuple(parts[2].split(",")), _streams_by_topic(kind, topics, streams)
    return Broker(kind, servers, inputs, predictions, dead_letters, client, named)


def _streams_by_topic(kind: str, topics: Sequence[str], streams: Sequence[str]) -> dict[str, str]:
    if not streams:
        return {}
    if kind != "nats":
        raise ConfigError("--stream is for NATS. Leave it out.")
    for name in streams:
        if not (name.isprintable() and re.fullmatch(r"[^\s.*>/\\]+", name)):
            raise ConfigError(f"{shown(name)} cannot be a stream's name. Check its spelling.")
    if len(streams) not in (1, len(set(topics))):
        raise ConfigError("Give one --stream for all topics, or one for each, in their order.")
    return dict(zip(dict.fromkeys(topics), cycle(streams)))


def _check_names(kind: str, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    literal = r"[a-zA-Z0-9._-]{1,249}" if kind == "kafka" else r"[^\s.*>]+(\.[^\s.*>]+)*"
    pattern = literal if kind == "kafka" else r"(([^\s.*>]+|\*)\.)*([^\s.*>]+|\*|>)"
    names = [*inputs, *outputs]
    for at, name in enumerate(names):
        if not (
            name.isprintable() and re.fullmatch(pattern if at < len(inputs) else literal, name)
        ):
            raise ConfigError(f"{shown(name)} cannot be a topic here. Check its spelling.")
        for other in names[:at]:
            if overlap(name, other):
                raise ConfigError(
                    f"The topics {shown(other)} and {shown(name)} overlap, so messages would be "
                    "mixed or read twice. Give each input and output its own."
                )


def overlap(one: str, other: str) -> bool:
    """Whether some subject matches both, given NATS's wildcards."""
    for left, right in zip(one.split("."), other.split("."), strict=False):
        if ">" in (left, right):
            return True
        if left != right and "*" not in (left, right):
            return False
    return one.count(".") == other.count(".")


def _read_settings(path: Path) -> dict[str, str]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise ConfigError(f"Cannot read --client-config {path}: {cause}.") from None
    settings = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        if not (setting := re.fullmatch(r"([a-z][a-z0-9._]*)\s*=\s*(.*)", line)):
            raise ConfigError(f"Line {number} of {path} is not a setting. Write name=value.")
        settings[setting[1]] = setting[2]
    return settings


def _from_environment(kind: str) -> dict[str, str]:
    """BELATED_KAFKA_SASL_PASSWORD is sasl.password; two underscores stand for one."""
    prefix = f"BELATED_{kind.upper()}_"
    return {
        name.removeprefix(prefix).lower().replace("_", ".").replace("..", "_"): value
        for name, value in os.environ.items()
        if name.startswith(prefix)
    }
