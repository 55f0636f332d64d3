"""Servers on the pool's loopback that cut, reset and mislead, for URL transfers."""

import socket
import socketserver
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BODY = b"".join(b"%05d\n" % number for number in range(15000))
PIECE = len(BODY) // 3 + 1


def serve(server: socketserver.BaseServer) -> None:
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    """The first part of a path names the fault. Any part of the right answer is a part of BODY."""

    def log_message(self, *_: object) -> None:
        pass

    def answer(self, status: int, body: bytes = b"", sent: int | None = None, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body[:sent])

    def reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()

    def do_GET(self) -> None:
        fault = self.path.split("/")[1]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        asked = self.server.offsets.setdefault(self.path, [])
        asked.append(start)
        first = len(asked) == 1
        rest = {"Content_Range": f"bytes {start}-{len(BODY) - 1}/{len(BODY)}"} if start else {}
        if fault == "cut":
            self.answer(206 if start else 200, BODY[start:], PIECE, **rest)
        elif fault == "short-ranges" and start:
            end = min(start + PIECE, len(BODY))
            self.answer(206, BODY[start:end], Content_Range=f"bytes {start}-{end - 1}/{len(BODY)}")
        elif fault == "changed":
            body = bytes(len(BODY)) if first else BODY[start:]
            self.answer(206 if start else 200, body, PIECE if first else None, ETag=f'"{first}"', **rest)
        elif fault == "bad-range" and start:
            self.answer(416)
        elif fault in ("no-ranges", "short-ranges", "bad-range") and first:
            self.answer(200, BODY, PIECE)
        elif fault == "reset" and first:
            self.reset()
        elif fault == "silent" and first:
            pass
        elif fault == "half-header" and first:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nServer: x\r\nConte")
        elif fault == "busy" and first:
            self.answer(503, b"later")
        elif fault == "stalled":
            self.answer(200, BODY, 0)
            self.rfile.read(1)
        elif fault.isdigit():
            self.answer(int(fault))
        else:
            self.answer(200, BODY)

    def do_PUT(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        first = self.path not in self.server.offsets
        self.server.offsets[self.path] = [0]
        if self.path.startswith("/reset/") and first:
            return self.reset()
        if self.path.startswith("/302/"):
            return self.answer(302)
        self.server.uploads[self.path] = body
        self.answer(201)


class Web(ThreadingHTTPServer):
    """`offsets` has, by path, where each request asked to begin. `uploads` has what was PUT.

    It refuses connections until start()."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.offsets: dict[str, list[int]] = {}
        self.uploads: dict[str, bytes] = {}
        self.host = f"127.0.0.1:{self.server_port}"

    def start(self) -> "Web":
        self.server_activate()
        serve(self)
        return self


class FtpHandler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        start = 0
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                verb, _, word = line.decode().strip().partition(" ")
                start = int(word) if verb == "REST" else start
                if verb in ("RETR", "STOR"):
                    self.wfile.write(b"150 go\r\n")
                    with listener.accept()[0] as data:
                        if verb == "RETR":
                            data.sendall(BODY[start : start + PIECE])
                        else:
                            self.server.uploads[word] = data.makefile("rb").read()
                replies = {
                    "USER": "230 in",
                    "PWD": '257 "/"',
                    "EPSV": f"229 (|||{listener.getsockname()[1]}|)",
                    "SIZE": f"213 {len(BODY)}",
                    "REST": "350 ok",
                    "RETR": "226 done",
                    "STOR": "226 done",
                }
                self.wfile.write(replies.get(verb, "200 ok").encode() + b"\r\n")


class Ftp(socketserver.ThreadingTCPServer):
    """Every file is BODY, and each connection gives only a PIECE of it."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), FtpHandler)
        self.uploads: dict[str, bytes] = {}
        self.host = f"127.0.0.1:{self.server_address[1]}"
        serve(self)
