"""A service that stays up beside idle connections and large requests."""

import socket
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import service_process
from service_process import service

import knowwhen

SERVE = """import resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
from knowwhen.serving import connections
connections.IDLE_SECONDS = 3
from knowwhen.__main__ import main
main()"""


def test_idle_and_half_sent_connections_give_way_and_time_out(train, tmp_path, monkeypatch):
    knowwhen.fit(train[:60], method="constant").save(tmp_path)
    monkeypatch.setattr(
        service_process, "command", lambda *words: [sys.executable, "-c", SERVE, *map(str, words)]
    )
    with service(tmp_path) as running, ExitStack() as stack:
        address = "127.0.0.1", urlsplit(running.url).port
        idle = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(300)]
        idle[-1].sendall(b"POST /v1/score HTTP/1.1\r\nHost: he")
        assert running.http.get("/health").status_code == 200
        assert [connection.recv(1) for connection in (idle[0], *idle[-2:])] == [b""] * 3
        assert len(running.said()) < 1000
