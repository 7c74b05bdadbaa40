"""Templates into replies."""

import hashlib
import re
from collections.abc import Callable
from datetime import UTC, datetime
from http import HTTPStatus
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import ChoiceLoader, PackageLoader
from markupsafe import Markup
from starlette.concurrency import run_in_threadpool

from fairrec.data.kinds import usual_weight
from fairrec.report.page import BASE_STYLE, new_environment
from fairrec_app.access import Caller
from fairrec_app.console import fields, messages, names, requirement_rows
from fairrec_app.console.form_state import FormState
from fairrec_app.store.jobs import UNFINISHED

ROOT = "/console"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

ASSETS = {file.name: file.read_text("utf-8") for file in (files(__package__) / "static").iterdir()}
ASSETS["base.css"] = BASE_STYLE
_ASSETS_VERSION = hashlib.sha256(repr(sorted(ASSETS.items())).encode()).hexdigest()[:10]
_ID = re.compile(r"\b(dataset|run|audit|experiment|export)_[0-9a-f]{19}\b")


def path_of(job_id: str) -> str:
    """Where a job is, under the API's root and the console's alike."""
    kind = job_id.partition("_")[0]
    return f"/{kind}{'es' if kind.endswith('sh') else 's'}/{job_id}"


def home_of(caller: Caller) -> str:
    return "/runs" if caller.may("review") else "/aliases"


def _ago(iso: str) -> str:
    minutes = int((datetime.now(UTC) - datetime.fromisoformat(iso)).total_seconds() // 60)
    for unit, length in (("day", 1440), ("hour", 60), ("minute", 1)):
        if (count := minutes // length) > 0:
            return f"{count:,} {unit}{'s' * (count > 1)} ago"
    return "just now"


def _as_html(message: str) -> Markup:
    """A message with links in the place of ids."""

    def link(match: re.Match[str]) -> str:
        this = "This" if not match.start() else "this"
        return f'<a href="{ROOT}{path_of(match[0])}">{this} {match[1]}</a>'

    return Markup(_ID.sub(link, str(_templates.filters["with_code"](message))))


_templates = new_environment(
    ChoiceLoader([PackageLoader(__package__), PackageLoader("fairrec.report")])
)
_templates.globals |= {
    "asset": lambda name: f"{ROOT}/static/{name}?v={_ASSETS_VERSION}",
    "Field": fields.Field,
    "field_of": fields.field_of,
    "FILE_OPTIONS": fields.FILE_OPTIONS,
    "fields_for": requirement_rows.fields_for,
    "usual_limits": requirement_rows.usual_limits,
    "row_prefixes": requirement_rows.row_prefixes,
}
_templates.filters |= {
    "moment": lambda iso: f"{datetime.fromisoformat(str(iso)):%Y-%m-%d %H:%M} UTC",
    "usual_weight": usual_weight,
    "ago": _ago,
    "named": names.name_of,
    "link": lambda id: f"{ROOT}{path_of(id)}",
    "as_html": _as_html,
    "in_form_words": messages.in_form_words,
}
_templates.tests["unfinished"] = lambda job: _templates.getattr(job, "state") in UNFINISHED


def add_to_templates[Function: Callable[..., Any]](function: Function) -> Function:
    _templates.globals[function.__name__] = function
    return function


async def render(
    request: Request, template: str, values: fields.Values | None = None, **context: Any
) -> Response:
    """`values` fill the page's fields, unless it shows a refused form with what was typed there."""
    refusal = request.scope.get("refusal")
    # In a thread, because some templates draw plots.
    html = await run_in_threadpool(
        _templates.get_template(template).render,
        request=request,
        key=request.scope.get("caller"),
        state=FormState(values or {}, refusal),
        **context,
    )
    return HTMLResponse(html, refusal.problem.status if refusal else 200, HEADERS)


def go_to(path: str, **query: str) -> Response:
    asked = urlencode({name: value for name, value in query.items() if value})
    return RedirectResponse(f"{ROOT}{path}{'?' * bool(asked)}{asked}", HTTPStatus.SEE_OTHER)
