"""A download that is cut, from a server that may replace the file meanwhile."""

from http.server import ThreadingHTTPServer

from tests.pool import unreliable

OLD, NEW = b"old " * 500, b"new " * 500
HALF = len(OLD) // 2


class Handler(unreliable.Handler):
    """/CUTS/OLD/NAME: the first CUTS answers end after half a file, and the first OLD are of the old one.

    Only the NAME `tagged` has an ETag."""

    def do_GET(self):
        _, cuts, old, name = self.path.split("/")
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        asked = self.server.offsets.setdefault(self.path, [])
        asked.append(start)
        body = OLD if len(asked) <= int(old) else NEW
        headers = {"ETag": f'"{body[:3].decode()}"'} if name == "tagged" else {}
        if start:
            headers["Content_Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        self.answer(206 if start else 200, body[start:], HALF if len(asked) <= int(cuts) else None, **headers)


def test_two_versions_of_a_file_are_never_joined(pool):
    expected = {
        "/1/1/bare": [0, 0],
        "/2/2/bare": [0, 0, HALF, 0],
        "/99/0/bare": [0, 0, HALF, 0, HALF],
        "/99/2/bare": [0, 0, HALF, 0, HALF, 0, HALF],
        "/99/0/tagged": [0, HALF],
    }
    pool.start_agent(NUM_CPUS=len(expected))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.offsets = {}
        unreliable.serve(server)
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            jobs = {
                path: pool.submit(script=f"cat {path.split('/')[-1]}", transfer_input_files=url + path)
                for path in expected
            }
            assert [path for path, job in jobs.items() if job.succeeds() != NEW.decode()] == []
        finally:
            server.shutdown()
    assert server.offsets == expected
