"""The ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from fairrec.errors import FairrecError
from fairrec_app import console, openapi
from fairrec_app.access import keyring
from fairrec_app.gate import Gate
from fairrec_app.problems import DATABASE_DOWN, problem_response
from fairrec_app.routes import (
    aliases,
    audits,
    datasets,
    erasures,
    events,
    experiments,
    exports,
    keys,
    monitor,
    refreshes,
    reports,
    rerank,
    runs,
    scoring,
    status,
)

# Routers are tried in this order, so scoring comes first.
RESOURCES = (
    scoring,
    rerank,
    events,
    datasets,
    runs,
    reports,
    aliases,
    refreshes,
    monitor,
    experiments,
    audits,
    exports,
    erasures,
    keys,
    status,
    console,
)


async def watch_keys() -> None:
    while True:
        with suppress(*DATABASE_DOWN):
            await asyncio.to_thread(keyring.refresh)
        await asyncio.sleep(1)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    watcher = asyncio.create_task(watch_keys())
    yield
    watcher.cancel()


async def refuse(_: Request, error: Exception) -> Response:
    return problem_response(error)


def create_app() -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="fairrec",
        description=openapi.DESCRIPTION,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
        version=version("fairrec"),
        lifespan=lifespan,
        exception_handlers=dict.fromkeys(
            (FairrecError, RequestValidationError, HTTPException), refuse
        ),
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own telemetry would record queries and exception messages.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(rerank.Shortcut)
    app.add_middleware(Gate)  # The last one is the outermost.
    for resource in RESOURCES:
        app.include_router(resource.router)
    app.include_router(status.open_router)

    @cache
    def schema() -> dict[str, Any]:
        generated = FastAPI.openapi(app)
        openapi.complete(generated)
        return generated

    app.openapi = schema  # type: ignore[method-assign]
    return app
