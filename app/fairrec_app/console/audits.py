"""Audits of other models' scores or lists."""

from fastapi import Request, Response

from fairrec.report.page import draw_findings
from fairrec_app.console.api import CurrentApi, Id, ModelName
from fairrec_app.console.guard import console_router
from fairrec_app.console.pages import render
from fairrec_app.console.posted import Upload
from fairrec_app.console.settings_forms import AUDIT
from fairrec_app.routes.audits import AuditView
from fairrec_app.routing import IdFilter, Page
from fairrec_app.settings import settings

router = console_router()


@router.get("/audits")
async def list_audits(request: Request, api: CurrentApi) -> Response:
    page = Page[AuditView].model_validate(await api.page("/audits", checks="false"))
    return await render(request, "audits.html", page=page)


@router.get("/audits/new")
async def audit_form(
    request: Request, api: CurrentApi, dataset_id: IdFilter = None, again: IdFilter = None
) -> Response:
    return await AUDIT.show(request, api, dataset_id, again)


@router.post("/audits/new", max_body_size=int(settings().max_upload_size))
async def start_audit(api: CurrentApi, form: Upload, dataset_id: IdFilter = None) -> Response:
    return await AUDIT.start_with_scores(api, "/audits", form, dataset_id)


@router.get("/audits/{id}")
async def show_audit(request: Request, api: CurrentApi, id: Id, alias: ModelName = "") -> Response:
    """`alias` leads back to the page from which a check was opened."""
    audit = AuditView.model_validate(await api.get(f"/audits/{id}"))
    dataset = await api.get(f"/datasets/{audit.dataset_id}")
    return await render(
        request, "audit.html", job=audit, dataset=dataset, alias=alias, draw_findings=draw_findings
    )
