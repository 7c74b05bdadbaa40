"""The web console: pages rendered on the server, over the API's own operations."""

from fastapi import APIRouter, Response

from fairrec_app.console import (
    aliases,
    audits,
    columns,
    compare,
    datasets,
    downloads,
    entrance,
    erasures,
    experiments,
    exports,
    home,
    jobs,
    keys,
    outside,
    promotion,
    runs,
    trying,
)
from fairrec_app.console.pages import go_to

router = APIRouter(include_in_schema=False)

_PAGES = (
    entrance, datasets, columns, outside, runs, compare, trying, promotion, aliases, experiments,
    audits, exports, erasures, keys,
)  # fmt: skip
# The last three have paths that also match the others'.
for _part in (*_PAGES, jobs, downloads, home):
    router.include_router(_part.router)


@router.get("/")
async def open_console() -> Response:
    return go_to("")
