"""Requests with a large JSON body are answered by a second API process, one at a time.

Parsing, checking, sorting and freeing a million values each hold the GIL for long, so on any
thread of this process they would stall every list.
"""

import asyncio
import os
import pickle
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from starlette.responses import Response, StreamingResponse
from starlette.types import ASGIApp, Message, Scope

from fairrec_app.logs import configure_logs, log, request_id
from fairrec_app.problems import Problem
from fairrec_app.processes import spawn, stop, take_stdin, take_stdout
lazy from fairrec_app.main import create_app

LARGE = 2**18
"""A body of more bytes than this is passed to the second process."""
PASSED_ON = "passed_on"
"""Marks the scope of a request in the second process."""

_SCOPE_KEYS = ("type", "method", "scheme", "server", "path", "query_string", "key_digest")
_PART = 2**18

Answer = tuple[int, list[tuple[bytes, bytes]], list[bytes]]
"""The status, the headers, and the body in parts, so that no copy of it is long."""


class SecondProcess:
    """It starts with the first large request, and ends with this process."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._line = ThreadPoolExecutor(1, "large")

    async def answer(self, scope: Scope, body: bytes) -> Response:
        request = {key: scope[key] for key in _SCOPE_KEYS if key in scope}
        request["headers"] = [*scope["headers"], (b"x-request-id", str(request_id.get()).encode())]
        loop = asyncio.get_running_loop()
        status, headers, parts = await loop.run_in_executor(self._line, self._ask, request, body)
        response = StreamingResponse(iter(parts), status)
        response.raw_headers = [header for header in headers if header[0] != b"x-request-id"]
        return response

    def _ask(self, request: Scope, body: bytes) -> Answer:
        if self._process is None or self._process.poll() is not None:
            self._process = spawn(__name__, stdout=subprocess.PIPE)
        assert self._process.stdin
        assert self._process.stdout
        try:
            _send((request, body), self._process.stdin)
            answer: Answer = pickle.load(self._process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            stop(self._process, patience=0)
            detail = (
                "The process for large requests died, perhaps for lack of memory. Send a smaller "
                "request."
            )
            raise Problem(503, "large_request_failed", detail, {"Retry-After": "2"}) from None
        return answer


second_process = SecondProcess()


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


async def _call(app: ASGIApp, request: Scope, body: bytes) -> Answer:
    unread: asyncio.Queue[Message] = asyncio.Queue()
    unread.put_nowait({"type": "http.request", "body": body})
    sent: list[Message] = []

    async def send(message: Message) -> None:
        sent.append(message)

    await app({**request, PASSED_ON: True}, unread.get, send)
    content = b"".join(message.get("body", b"") for message in sent)
    parts = [content[start : start + _PART] for start in range(0, len(content), _PART)]
    return sent[0]["status"], sent[0]["headers"], parts


async def _serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    app: Any = create_app()
    async with app.router.lifespan_context(app):
        while True:
            # No variable keeps the request or its answer afterwards, since both hold personal data.
            _send(await _call(app, *await asyncio.to_thread(pickle.load, requests)), answers)


if __name__ == "__main__":
    # Ctrl-C reaches the whole process group, and the first process ends this one.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    configure_logs()
    try:
        asyncio.run(_serve(os.fdopen(take_stdin(), "rb"), os.fdopen(take_stdout(), "wb")))
    except EOFError, BrokenPipeError:
        pass
    except Exception as error:
        log("process for large requests failed", error)
    os._exit(0)
