"""A session on a web page, served with the standard library so that the core install has it.

The page asks `GET /state` for what to show, and sends `POST /mark`, `/undo` and `/finish`. Each
state has a `turn`, which the page sends back. A request from an earlier turn changes nothing, so
a second click or a second tab cannot label an answer that its sender has not seen.
"""

import errno
import ipaddress
import json
import os
import secrets
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from knowwhen.errors import InputError, check_range, setting
from knowwhen.labelling.exhibit import Exhibit
from knowwhen.labelling.session import Session
from knowwhen.records.fields import Span

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8010
LARGEST_REQUEST = 100_000
FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class PageRequest(BaseModel):
    """What the page sends with a click. The page's fields have the same limits."""

    model_config = ConfigDict(strict=True, extra="forbid")

    turn: str
    correct: bool | None = None
    note: str = Field("", max_length=5000)
    labeller: str = Field("", max_length=100)
    wrong_sentences: list[int] = []  # Their positions in the exhibit's list.


class PageServer(ThreadingTCPServer):
    """The page's server. Beyond loopback it makes a key, which every request for data must bear.

    Attributes:
        finished: Is set when the person presses Finish.
    """

    daemon_threads = True
    allow_reuse_address = os.name != "nt"  # On Windows it would share a port that is in use.

    def __init__(self, session: Session, host: str, port: int, labeller: str = "") -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.key = "" if _is_loopback(str(self.server_address[0])) else secrets.token_urlsafe(16)
        self.finished = threading.Event()
        self.lock = threading.Lock()  # Requests take turns at the session.
        self._session, self._labeller, self._turn = session, labeller, secrets.token_hex(8)

    @property
    def url(self) -> str:
        """The page's address. A browser never sends what follows the #, so no log has the key."""
        host, port = str(self.server_address[0]), self.server_address[1]
        if ipaddress.ip_address(host).is_unspecified:
            host = socket.gethostname()
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        return f"{address}#{self.key}" if self.key else address

    def state(self) -> dict[str, Any]:
        """Return all that the page shows."""
        session = self._session
        session.store.refresh()
        return {
            "turn": self._turn,
            "exhibit": asdict(Exhibit.of(session.current)) if session.current else None,
            "progress": asdict(session.queue.progress()),
            "skip_warning": session.queue.skip_warning,
            "can_undo": session.can_undo,
            "labeller": self._labeller,
        }

    def act(self, route: str, request: PageRequest) -> HTTPStatus:
        """Mark or undo, unless the request was made for an earlier state."""
        if request.turn != self._turn:
            return HTTPStatus.CONFLICT
        if route == "/mark":
            self._session.mark(
                request.correct, request.note, request.labeller, self._spans(request)
            )
        else:
            self._session.undo()
        self._turn = secrets.token_hex(8)
        return HTTPStatus.OK

    def _spans(self, request: PageRequest) -> tuple[Span, ...]:
        """Return the sentences that were marked, which count only with a verdict of wrong."""
        if request.correct is not False or (record := self._session.current) is None:
            return ()
        sentences, marked = Exhibit.of(record).sentences, set(request.wrong_sentences)
        return tuple(span for number, span in enumerate(sentences) if number in marked)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A tab was closed.
            super().handle_error(request, client_address)


class _Refusal(Exception):  # noqa: N818
    """A request that is not carried out, with its status and a sentence for the person."""


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 30

    def do_GET(self) -> None:
        with self._refusing():
            self._check_site()
            if (route := self.path.partition("?")[0]) in FILES:
                name, kind = FILES[route]
                self._send(HTTPStatus.OK, (files(__package__) / "page" / name).read_bytes(), kind)
                return
            self._check_access("/state")
            with self.server.lock:
                state = self.server.state()
            self._send_json(HTTPStatus.OK, state)

    def do_POST(self) -> None:
        with self._refusing():
            self._check_site()
            self._check_access("/mark", "/undo", "/finish")
            request = self._read_request()
            with self.server.lock:
                if self.server.finished.is_set():
                    raise _Refusal(HTTPStatus.GONE, "The program has stopped.")
                if self.path == "/finish":
                    self.server.finished.set()
                    self._send_json(HTTPStatus.OK, self.server.state())
                    return
                status, state = self.server.act(self.path, request), self.server.state()
            self._send_json(status, state)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep requests out of the terminal."""

    def _check_site(self) -> None:
        """Refuse what another site makes the browser send, also under a name that leads here."""
        host = self.headers.get("Host", "")
        is_foreign = self.headers.get("Origin", f"http://{host}").partition("://")[2] != host
        if is_foreign or not (self.server.key or _names_loopback(host)):
            raise _Refusal(HTTPStatus.FORBIDDEN, "Open the address that knowwhen printed.")

    def _check_access(self, *routes: str) -> None:
        given, key = self.headers.get("Authorization", ""), self.server.key
        if key and not secrets.compare_digest(given.encode(), f"Bearer {key}".encode()):
            raise _Refusal(
                HTTPStatus.UNAUTHORIZED,
                "This link is incomplete or out of date. Ask for the whole link again.",
            )
        if self.path not in routes:
            raise _Refusal(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _read_request(self) -> PageRequest:
        # No form of another site can send this type.
        if self.headers.get_content_type() != "application/json":
            raise _Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send JSON.")
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or float(length) > LARGEST_REQUEST:
            raise _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too long.")
        try:
            return PageRequest.model_validate_json(self.rfile.read(int(length)))
        except ValidationError as error:
            problem = error.errors()[0]
            message = ": ".join([*map(str, problem["loc"]), problem["msg"]])
            raise _Refusal(HTTPStatus.BAD_REQUEST, f"{message}.") from None

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except _Refusal as refusal:
            status, message = refusal.args
            self._send_json(status, {"problem": message})
        except (ConnectionError, TimeoutError):
            return
        except (OSError, InputError) as error:
            problem = f"That could not be saved: {error}"
            self._send_json(HTTPStatus.INTERNAL_SERVER_ERROR, {"problem": problem})

    def _send_json(self, status: HTTPStatus, body: dict[str, Any]) -> None:
        self._send(status, json.dumps(body).encode(), "application/json")

    def _send(self, status: HTTPStatus, body: bytes, kind: str) -> None:
        self.send_response(status)
        described = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (HEADERS | described).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def serve_page(
    session: Session,
    say: Callable[[str], None],
    labeller: str = "",
    *,
    host: str = LOOPBACK,
    port: int | None = None,
) -> None:
    """Serve the page until the person presses Finish or the program is told to stop."""
    if session.current is None:
        return
    with _listening(session, host, port, labeller) as server, _stopping(server.finished):
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            say(f"Open {server.url}")
            if server.key:
                say("Anyone with that link can read and label the answers. It is not encrypted.")
            say("Each verdict is saved at once. To stop, press Finish there, or Ctrl-C here.")
            if not server.key and _has_a_screen():
                threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            while not server.finished.wait(0.2):  # On Windows, no signal ends an endless wait.
                pass
        finally:
            with server.lock:  # A verdict that is being saved is the last one.
                server.finished.set()
            server.shutdown()


def _listening(session: Session, host: str, port: int | None, labeller: str) -> PageServer:
    """Take the usual port, so that an open tab outlives a restart, or else any free one."""
    check_range(setting("port"), port, 0, 65535)
    try:
        return PageServer(session, host, USUAL_PORT if port is None else port, labeller)
    except (OSError, TypeError) as error:  # TypeError: the host is no possible name.
        if port is None and getattr(error, "errno", None) == errno.EADDRINUSE:
            return _listening(session, host, 0, labeller)
        raise InputError(
            f"The page cannot be served on {host!r}, port {port or USUAL_PORT}: "
            f"{getattr(error, 'strerror', error)}. "
            f"Choose another {setting('host')} or {setting('port')}."
        ) from None


@contextmanager
def _stopping(finished: threading.Event) -> Iterator[None]:
    """Make Ctrl-C the same as Finish, so that the command goes on to write its result."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()

    def stop(*_: object) -> None:
        threading.Thread(target=finished.set).start()  # The main thread may hold the event's lock.

    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _has_a_screen() -> bool:
    """Tell whether a browser would open in a window, in front of the one who typed the command."""
    has_windows = sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ})
    return has_windows and sys.stdout.isatty()


def _names_loopback(host_header: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host_header}").hostname or ""
        return name == "localhost" or _is_loopback(name)
    return False


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
