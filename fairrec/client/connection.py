"""Requests to the service, with its problem documents raised as errors."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from fairrec.client.inputs import json_text
from fairrec.errors import FairrecError
from fairrec.replacing import replacing_file

LOOPBACK = {"127.0.0.1", "::1", "localhost"}
RESENDS = 2


class ApiError(FairrecError):
    """The service refused a request. `code` and `detail` are those of its answer."""

    def __init__(self, code: str, detail: str, status: int = 0) -> None:
        super().__init__(code, detail)
        self.status = status


class Unreachable(FairrecError):
    """No answer came from the service."""


class Connection:
    def __init__(self, url: str, key: str, timeout: float) -> None:
        self.url = url.rstrip("/")
        try:
            address = httpx.URL(f"{self.url}/v1/")
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise FairrecError(
                "invalid_url", f"{url!r} is not a valid address. Use the form http://host:8000."
            )
        if not (key.isascii() and key.isprintable()):
            raise FairrecError(
                "invalid_key",
                "The key has characters that cannot be in a key. Check how it was copied.",
            )
        self.http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {key}"},
            timeout=httpx.Timeout(timeout, connect=10),
            # A proxy set for the outside world must not be shown a local key.
            trust_env=address.host not in LOOPBACK,
        )

    def send(self, method: str, *path: str, json: object = None, **request: Any) -> httpx.Response:
        if json is not None:
            request["content"] = json_text(json)
            request["headers"] = {"Content-Type": "application/json", **request.get("headers", {})}
        with self._answering():
            return _checked(self.http.request(method, _join(path), **request))

    def get(self, *path: str, **params: Any) -> Any:
        given = {name: value for name, value in params.items() if value is not None}
        return self.send("GET", *path, params=given).json()

    def start(self, *path: str, **request: Any) -> Any:
        """Create a job. Should the answer be lost, asking again does not create a second."""
        request["headers"] = {"Idempotency-Key": uuid.uuid4().hex}
        for _ in range(RESENDS):
            try:
                return self.send("POST", *path, **request).json()
            except Unreachable as error:
                if isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout):
                    raise
                time.sleep(1)
        return self.send("POST", *path, **request).json()

    def pages(self, *path: str, **params: Any) -> Iterator[Any]:
        """A paged list's items, fetched as they are needed."""
        cursor = None
        while True:
            page = self.get(*path, cursor=cursor, **params)
            yield from page["items"]
            if not (cursor := page["next"]):
                return

    def download(self, *path: str, to: str | Path, **params: Any) -> Path:
        """Stream to a file, which is replaced only once all of it has come."""
        with self._answering(), self.http.stream("GET", _join(path), params=params) as response:
            chunks = _checked(response).iter_bytes()
            with replacing_file(Path(to)) as target:
                target.writelines(chunks)
        return Path(to)

    @contextmanager
    def _answering(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            raise Unreachable(
                "unreachable",
                f"No answer from {self.url} ({error}). Is `fairrec serve` running there?",
            ) from error


def _join(path: tuple[str, ...]) -> str:
    """Join the parts into a URL's path, quoting each so that it stays one segment."""
    if {"", ".", ".."}.intersection(path):
        raise FairrecError(
            "invalid_id", "An id or a name must not be empty, or consist only of dots."
        )
    return "/".join(quote(part, safe="") for part in path)


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    response.read()
    if response.headers.get("content-type", "").startswith("application/problem+json"):
        problem = response.json()
        raise ApiError(problem["code"], problem["detail"], response.status_code)
    detail = f"{response.url} answered {response.status_code} {response.reason_phrase}."
    if response.status_code in (502, 503, 504):  # from a proxy in front of the service
        raise Unreachable("unreachable", detail)
    raise ApiError("unexpected_answer", detail, response.status_code)
