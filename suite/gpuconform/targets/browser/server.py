"""Serves the page, a release and each step's bytes, on loopback and under a path that cannot be guessed."""

import secrets
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path, PurePosixPath

_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".wasm": "application/wasm",
}


class Server(ThreadingHTTPServer):
    def __init__(self, files: dict[str, Path]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = f"/{secrets.token_urlsafe()}/"
        self.url = f"http://127.0.0.1:{self.server_port}{self.root}"
        self.files = files
        self.exchanged: dict[str, bytes | Path] = {}
        """What one step takes and gives. The page may replace an entry, but not add one."""
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    @property
    def _name(self) -> str:
        return self.path.removeprefix(self.server.root)

    def do_GET(self) -> None:
        if self._name in self.server.files:
            self._answer(self.server.files[self._name], caching="max-age=86400, immutable")
        elif self._name in self.server.exchanged:
            self._answer(self.server.exchanged[self._name])
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_PUT(self) -> None:
        if self._name in self.server.exchanged:
            self.server.exchanged[self._name] = self.rfile.read(int(self.headers["Content-Length"]))
            self._answer(b"")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _answer(self, content: bytes | Path, caching: str = "no-store") -> None:
        body = content.read_bytes() if isinstance(content, Path) else content
        self.send_response(HTTPStatus.OK)
        self.send_header(
            "Content-Type", _TYPES.get(PurePosixPath(self._name).suffix, "application/octet-stream")
        )
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", caching)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass
