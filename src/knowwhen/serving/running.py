"""The service as a process: its socket, its output, and its end."""

import ipaddress
import math
import re
import signal
import socket
import threading
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any

import uvicorn
from cachetools import TTLCache

from knowwhen.errors import InputError, check_range, warn
from knowwhen.serving.connections import IDLE_SECONDS, Connection, allow_open_files
from knowwhen.serving.proxy import Proxy
from knowwhen.serving.routes import build_app
from knowwhen.serving.service import Service
from knowwhen.terminal.wrapping import wrap

QUIET_SECONDS, MOST_WARNINGS_REMEMBERED = 600, 1000
SHUTDOWN_SECONDS = 600


def run(
    service: Service,
    proxy: Proxy | None,
    host: str,
    port: int,
    key: str | None,
    say: Callable[[str], None],
) -> None:
    """Serve until a signal says to stop. `say` prints where the service listens."""
    if key is not None and not (key.isascii() and key.isprintable() and key == key.strip() != ""):
        raise InputError("--api-key is empty, or cannot be sent in a header. Give plain ASCII.")
    with _listener(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not key and not ipaddress.ip_address(address).is_loopback:
            warn(f"Anyone who can reach port {port} may use the service. Give --api-key.")
        service.replay_log()
        longest_chat = 2 * proxy.upstream.timeout if proxy else 0  # One that is escalated.
        Connection.most_open = allow_open_files() // 2  # A chat needs another, to the upstream.
        config = uvicorn.Config(
            build_app(service, proxy, key),
            log_level="warning",
            access_log=False,
            server_header=False,
            http=Connection,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=math.ceil(max(SHUTDOWN_SECONDS, longest_chat)),
        )
        server = _Server(config)
        # Clients may connect, and stop it, before uvicorn has set these itself.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        warnings.showwarning = _without_repeats(warnings.showwarning)
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        say(f"Serving calibrator {service.served.id} at {url}")
        if proxy:
            policy = proxy.policy.name
            say(f"With {url}/v1 as the base URL, chats go to {proxy.upstream.address} ({policy}).")
        if proxy and proxy.stronger is not proxy.upstream:
            say(f"Escalated chats go to {proxy.stronger.address}.")
        say(wrap(service.promise()))
        server.run([listener])
    say("Stopped.")


class _Server(uvicorn.Server):
    """A server that finishes open requests at the first signal to stop."""

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # A second Ctrl-C ends it at once. Uvicorn's way prints a traceback for each open request.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self.should_exit = True


def _listener(host: str, port: int) -> socket.socket:
    check_range("--port", port, 0, 65_535)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {host}, port {port} ({cause}). Give another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def _without_repeats(show: Callable[..., None]) -> Callable[..., None]:
    """Show each kind of warning only now and then, as many requests may share a fault."""
    shown: TTLCache[str, bool] = TTLCache(MOST_WARNINGS_REMEMBERED, QUIET_SECONDS)
    lock = threading.Lock()

    def show_if_new(message: Warning | str, *rest: Any) -> None:
        kind = re.sub(r"[\d,.]+( rows?)?", "", str(message))[:100]
        with lock:
            if kind in shown:
                return
            shown[kind] = True
        show(message, *rest)

    return show_if_new
