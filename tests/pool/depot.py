"""A web server whose answers a test decides file by file, and which remembers what it was asked."""

import hashlib
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PIECE = 1 << 20


@dataclass
class Item:
    """By default it has a strong ETag. A header that is None is left out, and a function is called."""

    body: bytes = b""
    headers: dict = field(default_factory=dict)
    status: int = 200
    token: str | None = None  # that a request must bear
    heeds_conditions: bool = True
    refuses_conditions: int | None = None  # with this status
    refuses_ranges: int | None = None  # with this status
    gate: threading.Event | None = None  # the body waits for it

    def __post_init__(self):
        usual = {"ETag": f'"{hashlib.sha1(self.body).hexdigest()}"', "Content-Length": len(self.body)}
        self.headers = {name: value for name, value in (usual | self.headers).items() if value is not None}


def moved_to(url):
    return Item(status=302, headers={"Location": url, "ETag": None})


@dataclass
class Request:
    path: str
    headers: dict
    status: int


class Depot(ThreadingHTTPServer):
    """`items` go by path, without the query. All connections together get `bytes_per_second`."""

    request_queue_size = 128

    def __init__(self, context=None, host="127.0.0.1", bytes_per_second=None):
        super().__init__((host, 0), Handler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if context else 'http'}://{host}:{self.server_port}"
        self.items, self.uploads, self.requests = {}, {}, []
        self.bytes_per_second, self.line, self.line_is_free_at = bytes_per_second, threading.Lock(), 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def statuses(self, path):
        return [request.status for request in self.requests if request.path == path]

    def wait_for_line(self, size):
        if self.bytes_per_second:
            with self.line:
                now = time.monotonic()
                self.line_is_free_at = max(self.line_is_free_at, now - 0.05) + size / self.bytes_per_second
                pause = self.line_is_free_at - now
            time.sleep(max(pause, 0))


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def begin(self, usual_status, upload=None):
        path = self.path.partition("?")[0]
        item = self.server.items.get(path, Item(status=404))
        if item.token and self.headers["Authorization"] != f"Bearer {item.token}":
            item = Item(status=403)
        if item.refuses_conditions and self.headers["If-None-Match"]:
            item = Item(status=item.refuses_conditions)
        status = usual_status if item.status == 200 else item.status
        condition = self.headers["If-None-Match"]
        if status == 200 and item.heeds_conditions and condition and condition == item.headers.get("ETag"):
            status = 304
        part = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if part and item.refuses_ranges:
            item, status = Item(), item.refuses_ranges
        if status == 200 and part and "Accept-Ranges" in item.headers:
            status, body = 206, item.body[int(part[1]) : int(part[2]) + 1]
            sizes = {
                "Content-Length": len(body),
                "Content-Range": f"bytes {part[1]}-{part[2]}/{len(item.body)}",
            }
            item = Item(body, item.headers | sizes)
        self.server.requests.append(Request(path, dict(self.headers), status))
        if status == 201:  # before the client hears of it
            self.server.uploads[self.path] = upload
        self.send_response(status)
        for name, value in item.headers.items():
            self.send_header(name, value() if callable(value) else value)
        self.end_headers()
        return item, status

    def do_GET(self):
        item, status = self.begin(200)
        if status not in (200, 206):
            return
        if item.gate:
            item.gate.wait()
        for at in range(0, len(item.body), PIECE):
            piece = memoryview(item.body)[at : at + PIECE]
            self.server.wait_for_line(len(piece))
            self.wfile.write(piece)

    def do_PUT(self):
        if self.headers["Expect"]:
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self.begin(201, self.rfile.read(int(self.headers["Content-Length"])))
