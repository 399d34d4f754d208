"""Serves the page, a release and each step's bytes, on loopback and under a path that cannot be guessed."""

import base64
import secrets
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path, PurePosixPath

LOOPBACK = "127.0.0.1"

_INLINE_BYTES = 1 << 16
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".wasm": "application/wasm",
}


class Server(ThreadingHTTPServer):
    def __init__(self, files: dict[str, Path]) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.root = f"/{secrets.token_urlsafe()}/"
        self.url = f"http://{LOOPBACK}:{self.server_port}{self.root}"
        self.files = files
        self.offered: dict[str, bytes | Path] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def offer(self, content: bytes | Path) -> str:
        """A URL from the page. A small one holds its content, to save a request through three processes."""
        if isinstance(content, bytes) and len(content) <= _INLINE_BYTES:
            return f"data:;base64,{base64.b64encode(content).decode()}"
        name = str(len(self.offered))
        self.offered[name] = content
        return f"./{name}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, content: bytes | Path, name: str = "", caching: str = "no-store") -> None:
        body = content.read_bytes() if isinstance(content, Path) else content
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", _TYPES.get(PurePosixPath(name).suffix, "application/octet-stream"))
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", caching)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class _Handler(Handler):
    server: Server

    def do_GET(self) -> None:
        name = self.path.removeprefix(self.server.root)
        if name in self.server.files:
            self.answer(self.server.files[name], name, caching="max-age=86400, immutable")
        elif name in self.server.offered:
            self.answer(self.server.offered[name])
        else:
            self.send_error(HTTPStatus.NOT_FOUND)
