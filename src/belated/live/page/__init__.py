"""The service's page for people. Its files hold no data: the browser asks the API for that."""

import gzip
import hashlib
import json
from functools import cache
from html import escape
from importlib.resources import files
from pathlib import PurePath

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from belated.engine.budget import SHARES
from belated.evaluate.report.assets import SHARED_SCRIPTS, asset

_SHARED = (*SHARED_SCRIPTS, "style.css")
_OWN = (
    "live.css",
    "comparison.js",
    "quality.js",
    "when.js",
    "amounts.js",
    "panels.js",
    "view.js",
    "live.js",
)
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    # Plotly writes its own styles.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # keep it, but ask whether an upgrade has changed it
    "Vary": "Accept-Encoding",
}


def routes() -> list[BaseRoute]:
    """The page at `/` and its files under `/page/`. None of them needs the token."""
    paths = {"/": "index.html"} | {f"/page/{name}": name for name in (*_SHARED, *_OWN)}
    return [_route(path, name) for path, name in paths.items()]


def _route(path: str, name: str) -> Route:
    def send(request: Request) -> Response:  # on a thread, since the first call compresses
        packed, tag = _packed(name)
        headers = _HEADERS | {"ETag": tag}
        if request.headers.get("if-none-match") == tag:
            return Response(status_code=304, headers=headers)
        media_type = _TYPES[PurePath(name).suffix]
        if "gzip" in request.headers.get("accept-encoding", ""):
            return Response(packed, 200, headers | {"Content-Encoding": "gzip"}, media_type)
        return Response(gzip.decompress(packed), 200, headers, media_type)

    return Route(path, send, include_in_schema=False)


@cache
def _packed(name: str) -> tuple[bytes, str]:
    text = (
        asset(name) if name in _SHARED else (files(__name__) / "static" / name).read_text("utf-8")
    )
    if name == "index.html":
        text = text.replace("{{ shares }}", escape(json.dumps(SHARES)))
    content = text.encode()
    return gzip.compress(content, 6), f'W/"{hashlib.sha256(content).hexdigest()[:32]}"'
