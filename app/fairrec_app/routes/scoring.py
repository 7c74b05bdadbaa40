"""Lists and scores from a run or an alias."""

import asyncio
import gc
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from urllib.parse import parse_qsl

import fastapi
from fastapi import Body, Query, Response
from pydantic import ValidationError
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send
from threadpoolctl import threadpool_limits

from fairrec_app import jobs
from fairrec_app.access import Caller
from fairrec_app.downloads import file_response
from fairrec_app.large_requests import LARGE
from fairrec_app.problems import Problem
from fairrec_app.routing import CurrentCaller, api_router, needs
from fairrec_app.serving import replies
from fairrec_app.serving.cache import read_model
from fairrec_app.serving.registry import Served, registry
from fairrec_app.serving.requests import BatchRequest, ListQuery, PairsRequest
from fairrec_app.serving.targets import Question, is_id, look_up
from fairrec_app.store.events import withdrawn_users
from fairrec_app.store.runs import RunJob

INLINE_WORK = 2**21
"""In multiply-adds. Less than this, about 0.3 ms, is done on the event loop."""
WORK_PER_ENTRY = 2**12
"""What one entry of a request or a reply costs, in the same unit."""

ModelName = Annotated[str, fastapi.Path(description="An alias, or a succeeded run's id.")]

router = api_router("/v1/models/{model}", "score", "Scoring")
_threads = ThreadPoolExecutor(4, "score")
_batch_threads = ThreadPoolExecutor(1, "batch")


@asynccontextmanager
async def _lifespan(_: object) -> AsyncIterator[None]:
    # Beside a batch, the event loop waits this long each time that it needs the GIL back.
    sys.setswitchinterval(0.0002)
    gc.freeze()  # or each full collection that a batch sets off walks every module's objects
    sweeper = asyncio.create_task(registry.sweep())
    with threadpool_limits(1, "blas"):  # idle BLAS threads spin, and starve other requests
        yield
    sweeper.cancel()


router.lifespan_context = _lifespan


async def served_to(caller: Caller, model: str, question: Question) -> Served:
    if caller.scope == "score" and is_id(model):
        # Subtracting a base model's scores from a corrected one's could hint at an attribute.
        raise Problem(403, "forbidden", "A `score` key reaches aliases only. Name one instead.")
    return await registry.get(model, question, caller)


async def when_made[T](make: Callable[[], T], work: int, lists: int, entries: int) -> T:
    if work < INLINE_WORK:
        return make()
    # Large batches queue apart, so that they never hold up a single list.
    threads = _batch_threads if lists > 16 or entries > 10_000 else _threads
    return await asyncio.get_running_loop().run_in_executor(threads, make)


async def _reply(
    make: Callable[[], list[bytes]], served: Served, lists: int, entries: int
) -> Response:
    work = lists * served.model.corrected.list_cost + entries * WORK_PER_ENTRY
    pieces = await when_made(make, work, lists, entries)
    if (size := sum(map(len, pieces))) < LARGE:
        return Response(b"".join(pieces), media_type="application/json")
    # One copy of a reply this long would stall every other request.
    return StreamingResponse(iter(pieces), 200, {"Content-Length": str(size)}, "application/json")


async def get_recommendations(
    model: ModelName, query: Annotated[ListQuery, Query()], caller: CurrentCaller
) -> Response:
    """One user's best items. An unknown user gets popular ones, and `fallback` says so."""
    served = await served_to(caller, model, "lists")
    return await _reply(partial(replies.one_list, served, query), served, 1, query.k)


class _DirectRoute(router.route_class):  # type: ignore[misc,name-defined]
    """Takes a valid request past FastAPI's injection, which costs more than the list itself."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "GET":
            scope["caller"].require(self.needed)
            fields = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
            try:
                query = ListQuery.model_validate(dict(fields))
            except ValidationError:
                pass
            else:
                reply = await self.endpoint(scope["path_params"]["model"], query, scope["caller"])
                return await reply(scope, receive, send)  # type: ignore[no-any-return]
        await super().handle(scope, receive, send)
        return None


router.add_api_route(
    "/recommendations",
    get_recommendations,
    response_model=replies.ListReply,
    route_class_override=_DirectRoute,
)


@router.post("/recommendations", response_model=replies.BatchReply)
async def recommend(
    model: ModelName,
    request: Annotated[BatchRequest, Body(examples=[{"user_ids": ["u0001", "u0002"], "k": 5}])],
    caller: CurrentCaller,
) -> Response:
    """Lists for up to 1,000 users, in their order. The filters apply to every user."""
    served, users = await served_to(caller, model, "lists"), len(request.user_ids)
    named = [request.candidates or (), request.exclude or (), *(request.history or {}).values()]
    entries = users * request.k + sum(map(len, named))
    return await _reply(partial(replies.many_lists, served, request), served, users, entries)


@router.post("/scores", response_model=replies.PairsReply)
async def score(
    model: ModelName,
    request: Annotated[
        PairsRequest, Body(examples=[{"pairs": [{"user_id": "u0001", "item_id": "job001"}]}])
    ],
    caller: CurrentCaller,
) -> Response:
    """A score for each pair. The average user or item stands in for an unknown one."""
    served, pairs = await served_to(caller, model, "scores"), request.pairs
    return await _reply(partial(replies.pair_scores, served, pairs), served, 0, len(pairs))


@router.get(
    "/file",
    openapi_extra=needs("train"),
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
def get_model_file(model: ModelName) -> Response:
    """The file for `Recommender.load`. It holds users' ids and the items that they have seen.

    It honours every withdrawal of consent so far, and has no other posted change.
    """
    target = look_up(model)
    name = f"{target.run_id}.safetensors"
    if not (withdrawn := withdrawn_users(target.first_id, target.changes_through)):
        return file_response(jobs.succeeded(RunJob, target.run_id).model_file.open("rb"), name)
    with TemporaryDirectory() as folder:  # The open file outlasts its name.
        read_model(target.run_id).without_consent(withdrawn).save(file := Path(folder, name))
        return file_response(file.open("rb"), name)
