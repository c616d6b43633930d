"""The page and its data over HTTP, for this computer only."""

import contextlib
import errno
import json
import os
import re
import secrets
import socketserver
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from jaxrl.config.errors import JaxrlError
from jaxrl.reporting.monitor.runs import Run, find_runs
from jaxrl.training.run_files import DEFAULT_PARENT

_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# Any port, since an SSH tunnel may change it. Any other name could be another site's, made to
# resolve to this computer.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    # Plotly styles its plots inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}


def serve(directory: Path, port: int) -> None:
    """Print the page's address and serve it until Ctrl-C. Port 0 takes any free one."""
    with Monitor(directory, port) as monitor, contextlib.suppress(KeyboardInterrupt):
        print(f"Monitor at {monitor.url} (Ctrl-C ends it)", flush=True)
        monitor.serve_forever()


class Monitor(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 32
    # On Windows this option would let two servers share a port.
    allow_reuse_address = os.name != "nt"

    def __init__(self, directory: Path, port: int) -> None:
        self.directory = directory.expanduser().resolve()
        # The monitor may start before the first run has made its folder. Any other is a typo.
        if directory != Path(DEFAULT_PARENT) and not os.path.isdir(self.directory):
            raise JaxrlError(f"There is no folder {directory}. Name a run, or a folder of runs.")
        if not 0 <= port <= 65535:
            raise JaxrlError(f"The port must be from 0 to 65535, not {port}.")
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            problem = "is in use" if error.errno == errno.EADDRINUSE else f"failed ({error})"
            raise JaxrlError(
                f"Port {port} {problem}. Choose another with --port, or any free one with --port 0."
            ) from None
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"
        self.token = secrets.token_urlsafe()
        self.runs: dict[str, Run] = {}
        self.reading = threading.Lock()
        self.assets = {
            "": _PAGE / "index.html",
            "plotly.min.js": files("plotly") / "package_data" / "plotly.min.js",
            **{path.name: path for path in _PAGE.iterdir() if path.suffix in _TYPES},
        }

    def overview(self) -> dict[str, Any]:
        with self.reading:
            self.runs = find_runs(self.directory, self.runs)
            runs = [{"id": run_id, **run.outline()} for run_id, run in self.runs.items()]
        return {"directory": self.directory.name, "token": self.token, "runs": runs}


class _Handler(BaseHTTPRequestHandler):
    server: Monitor
    timeout = 60

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # the tab was closed
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each poll would bury the address."""

    def do_GET(self) -> None:
        if not _LOCAL_HOST.fullmatch(self.headers.get("Host", "")):
            return self._refuse(HTTPStatus.FORBIDDEN, f"Open the monitor at {self.server.url}")
        try:
            self._route()
        except ConnectionError:
            raise
        except OSError as error:
            self._refuse(HTTPStatus.NOT_FOUND, f"A file cannot be read: {error.strerror}.")

    def do_POST(self) -> None:
        if not self._is_from_own_page():
            return self._refuse(HTTPStatus.FORBIDDEN, "Only the monitor's page may stop a run.")
        try:
            self._route()
        except JaxrlError as error:
            self._refuse(HTTPStatus.CONFLICT, str(error))
        except OSError as error:
            self._refuse(HTTPStatus.CONFLICT, f"The run cannot be told to stop: {error.strerror}.")

    def _route(self) -> None:
        monitor = self.server
        path, _, query = self.path.partition("?")
        match self.command, *path.split("/")[1:]:
            case "GET", name if asset := monitor.assets.get(name):
                self._send(asset.read_bytes(), f"{_TYPES[Path(asset.name).suffix]}; charset=utf-8")
            case "GET", "runs":
                self._send_json(monitor.overview())
            case "GET", "runs", run_id if run := monitor.runs.get(run_id):
                with monitor.reading:
                    details = run.details(dict(parse_qsl(query)).get("group"))
                self._send_json(details)
            case "GET", "runs", run_id, "replay" if run := monitor.runs.get(run_id):
                self._send(run.replay(), "image/gif")
            case "POST", "runs", run_id, "stop" if run := monitor.runs.get(run_id):
                run.request_stop()
                self._send_json({})
            case _:
                self._refuse(HTTPStatus.NOT_FOUND, "There is no such page or run.")

    def _is_from_own_page(self) -> bool:
        host, token = self.headers.get("Host", ""), self.headers.get("X-Monitor-Token", "")
        return (
            _LOCAL_HOST.fullmatch(host) is not None
            and self.headers.get("Origin") == f"http://{host}"
            and secrets.compare_digest(token.encode(), self.server.token.encode())
        )

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(reason.encode(errors="replace"), "text/plain; charset=utf-8", status)

    def _send_json(self, content: dict[str, Any]) -> None:
        self._send(json.dumps(content, separators=(",", ":")).encode(), "application/json")

    def _send(self, body: bytes, kind: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": kind, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
