"""A web server on the pool's loopback, for URL transfers."""

import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class WebServer:
    """Serves `folder` at `url` and stores what is PUT there. /moved/NAME redirects to /NAME; PUT fails below
    /refused/. `requests` holds (method, path) of each request."""

    def __init__(self, folder):
        self.folder = folder
        self.requests = requests = []

        class Handler(SimpleHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def __init__(self, *args):
                super().__init__(*args, directory=folder)

            def log_request(self, *_):
                requests.append((self.command, self.path))

            def log_error(self, *_):
                pass

            def answer(self, status, **headers):
                self.send_response(status)
                for name, value in {"Content-Length": "0", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()

            def do_GET(self):
                if self.path.startswith("/moved/"):
                    return self.answer(302, Location=self.path.removeprefix("/moved"))
                super().do_GET()

            def do_PUT(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.path.startswith("/refused/"):
                    return self.answer(403)
                path = Path(self.translate_path(self.path))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(body)
                self.answer(201)

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()
