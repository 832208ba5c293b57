"""Requests to the Hugging Face hub, or to the mirror in HF_ENDPOINT.

The hub's own client is not used, because it starts a file over after a kill.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

import httpx2
import msgspec
from huggingface_hub import constants
from msgspec import Struct

from tiller.errors import NetworkError
from tiller.system.network import client_options, diagnose

CONNECT_SECONDS = 5
CHUNK_BYTES = 1_000_000
MAX_REDIRECTS = 5

_ETAG = re.compile(r'(?:W/)?"?([0-9a-f]{64}|[0-9a-f]{40})"?')


class HubError(NetworkError):
    """The hub answered with an error."""

    def __init__(self, status: int) -> None:
        cure = "Check any proxy or HF_ENDPOINT" if status < 429 else "Wait a while"
        super().__init__(f"the model hub answered {status}", cure)
        self.status = status


class _Sibling(Struct):
    rfilename: str


class _Listing(Struct):
    sha: str
    siblings: list[_Sibling]


class Repository:
    """Every method raises NetworkError."""

    def __init__(self, name: str, token: str | None = None) -> None:
        self._name = name
        self._headers = {"Accept-Encoding": "identity", "User-Agent": "Tiller"}
        if token:  # httpx2 drops it on a redirect to another host
            self._headers["Authorization"] = f"Bearer {token}"

    def listing(self, revision: str | None) -> tuple[str, list[str]]:
        """The commit and the names of its files. By default, the main branch's latest."""
        path = f"/api/models/{self._name}" + (f"/revision/{revision}" if revision else "")
        with self._client() as client:
            body = client.get(path).raise_for_status().content
        try:
            listed = msgspec.json.decode(body, type=_Listing)
        except msgspec.DecodeError as error:
            cause = "the model hub's list of files cannot be read"
            raise NetworkError(cause, "Check any proxy or HF_ENDPOINT") from error
        return revision or listed.sha, [file.rfilename for file in listed.siblings]

    def describe(self, revision: str, file: str) -> tuple[int, str]:
        """A file's size and hash: SHA-256 for a large file, and git's own for a small one."""
        with self._client() as client:
            response = client.head(self._path(revision, file), follow_redirects=False)
            for _ in range(MAX_REDIRECTS):
                # A redirect to storage has the file's facts. The storage's own ETag is another.
                if not response.next_request or "x-linked-size" in response.headers:
                    break
                response = client.send(response.next_request, follow_redirects=False)
            if response.is_error:
                raise HubError(response.status_code)
        headers = response.headers
        size = headers.get("x-linked-size") or headers.get("content-length", "")
        digest = _ETAG.fullmatch(headers.get("x-linked-etag") or headers.get("etag", ""))
        if headers.get("x-repo-commit") != revision or not digest or not size.isdecimal():
            cause = f"the model hub lists no hash for {file} at the pinned revision"
            raise NetworkError(cause, "Check any proxy or HF_ENDPOINT")
        return int(size), digest[1]

    def resume(
        self, revision: str, file: str, size: int, draft: Path, report: Callable[[], None]
    ) -> None:
        """Append to `draft` what it lacks of the file."""
        draft.touch()
        if (have := draft.stat().st_size) >= size:
            return
        headers = {"Range": f"bytes={have}-"} if have else {}
        path = self._path(revision, file)
        with self._client() as client, client.stream("GET", path, headers=headers) as response:
            response.raise_for_status()
            is_resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
            with draft.open("ab" if is_resumed else "wb") as out:
                for chunk in response.iter_bytes(CHUNK_BYTES):
                    out.write(chunk)
                    report()
                    if out.tell() > size:
                        return

    def _path(self, revision: str, file: str) -> str:
        return f"/{self._name}/resolve/{revision}/{quote(file)}"

    @contextmanager
    def _client(self) -> Iterator[httpx2.Client]:
        if constants.HF_HUB_OFFLINE:
            raise NetworkError("HF_HUB_OFFLINE is set", "Unset it")
        try:
            with httpx2.Client(
                base_url=constants.ENDPOINT,
                headers=self._headers,
                follow_redirects=True,
                timeout=httpx2.Timeout(constants.HF_HUB_DOWNLOAD_TIMEOUT, connect=CONNECT_SECONDS),
                **client_options(constants.ENDPOINT, is_private=False),
            ) as client:
                yield client
        except httpx2.HTTPStatusError as error:
            raise HubError(error.response.status_code) from error
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            failed = NetworkError("the connection to the model hub failed", "Check the network")
            raise diagnose(error) or failed from error
