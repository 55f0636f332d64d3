"""The log tells of a transfer that takes long."""

import socket


def test_a_stalled_download_shows_in_the_log(pool):
    node = pool.start_agent()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        job = pool.submit(
            script="cat data", transfer_input_files=f"http://127.0.0.1:{server.getsockname()[1]}/data"
        )
        with server.accept()[0] as client:
            node.wait_for_log("still transferring after")
            client.recv(1 << 16)
            client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\nlate")
    assert job.succeeds() == "late"
    line = next(line for line in node.log_text().splitlines() if "still transferring" in line)
    assert "slot1_1" in line and job.id in line
