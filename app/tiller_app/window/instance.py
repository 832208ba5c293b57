"""One window for a data folder: a second `tiller` hands its request to the first.

No Qt here, so that the second is done in a moment.
"""

import hmac
import os
import socket
import time
from contextlib import ExitStack, chdir, suppress
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from tiller.base.files import locked
from tiller.base.paths import data_folder
from tiller.errors import StoreError, TillerError, UsageError

PATIENCE_SECONDS = 20
MAX_BYTES = 8 << 20
_SOCKET, _TOKEN = "window.sock", "window.token"


class Request(Struct):
    folder: bytes | None = None  # absolute
    prompt: str | None = None
    route: str | None = None

    @classmethod
    def of(cls, folder: Path | None, prompt: str | None, route: str | None) -> Self:
        try:
            f"{prompt}{route}".encode()
        except UnicodeEncodeError as error:
            raise UsageError("The prompt or the route is not UTF-8 text. Retype it.") from error
        place = folder or (Path() if prompt else None)
        return cls(bytes(place.resolve()) if place else None, prompt, route)


class _Message(Struct):
    token: bytes  # shows that the sender can read the data folder, which a sandbox hides
    request: Request


class HandedOver(Exception):
    """A window that is already open has taken the request."""


class Instance(ExitStack):
    """This process as the data folder's one window. Entering it may raise `HandedOver`."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        self._request = request
        self._folder: Path | None = None
        self._token = os.urandom(16)
        # None where the data folder cannot hold a socket. The window opens all the same.
        self.listener: socket.socket | None = None

    def __enter__(self) -> Self:
        self.claim()
        return self

    def claim(self) -> None:
        """Call it again after the login shell has answered, which may name another folder."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        try:
            if (folder := data_folder()) == self._folder:
                return
            self.close()
            self._folder, self.listener = folder, None
            while not self._listen(folder):
                if _hand_over(self._request, folder):
                    raise HandedOver
                if time.monotonic() > deadline:
                    raise TillerError("Tiller's window is open but does not answer. Quit it first.")
                time.sleep(0.05)  # it is starting or ending
        except (OSError, StoreError):
            self.close()
            self.listener = None

    def receive(self) -> Request | None:
        """The request of a later `tiller`."""
        assert self.listener
        with suppress(OSError, msgspec.DecodeError), self.listener.accept()[0] as caller:
            caller.settimeout(1)
            with caller.makefile("rb") as stream:
                message = msgspec.msgpack.decode(stream.read(MAX_BYTES), type=_Message)
            if hmac.compare_digest(message.token, self._token):
                caller.sendall(b"!")  # fails if the caller has given up, and so said that it failed
                return message.request
        return None

    def _listen(self, folder: Path) -> bool:
        """False while another window holds the folder."""
        try:
            self.enter_context(locked(data_folder("locks") / "window", wait=False))
        except BlockingIOError:
            return False
        for name in (_SOCKET, _TOKEN):  # what is there was left by a window that was killed
            (folder / name).unlink(missing_ok=True)
            self.callback((folder / name).unlink, missing_ok=True)
        (folder / _TOKEN).touch(0o600)
        (folder / _TOKEN).write_bytes(self._token)
        self.listener = self.enter_context(socket.socket(socket.AF_UNIX))
        with chdir(folder):  # a socket's address holds only about 100 bytes
            self.listener.bind(_SOCKET)
        (folder / _SOCKET).chmod(0o600)
        self.listener.listen()
        self.listener.setblocking(False)
        return True


def _hand_over(request: Request, folder: Path) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as caller:
        caller.settimeout(PATIENCE_SECONDS)
        with chdir(folder):
            caller.connect(_SOCKET)
        caller.sendall(msgspec.msgpack.encode(_Message((folder / _TOKEN).read_bytes(), request)))
        caller.shutdown(socket.SHUT_WR)
        return bool(caller.recv(1))
    return False
