"""What every kind of job has: cancelling and deleting."""

from typing import Literal

from fastapi import Response

from fairrec_app.console.api import Api, CurrentApi, Id, Json
from fairrec_app.console.guard import console_router
from fairrec_app.console.pages import go_to
from fairrec_app.console.posted import Typed
from fairrec_app.problems import Problem

router = console_router()

Kind = Literal["datasets", "runs", "experiments", "audits", "exports", "erasures"]


class InUse(Problem):
    """A refusal to delete, with the jobs and the aliases that stand in its way."""

    def __init__(self, problem: Problem, jobs: list[Json], aliases: list[Json]) -> None:
        super().__init__(problem.status, problem.code, problem.detail)
        self.jobs, self.aliases = jobs, aliases


@router.post("/{kind}/{id}/cancel")
async def cancel(api: CurrentApi, kind: Kind, id: Id) -> Response:
    await api.send("POST", f"/{kind}/{id}/cancel")
    return go_to(f"/{kind}/{id}")


@router.post("/{kind}/{id}/delete")
async def delete(api: CurrentApi, kind: Kind, id: Id, form: Typed) -> Response:
    try:
        await api.send("DELETE", f"/{kind}/{id}", params={"force": "force" in form})
    except Problem as problem:
        if problem.code not in ("in_use", "needed_for_rollback"):
            raise
        raise await _with_users(api, problem, kind, id) from None
    return go_to(f"/{kind}")


async def _with_users(api: Api, problem: Problem, kind: Kind, id: str) -> InUse:
    if kind == "datasets":
        runs = await api.all("/runs", dataset_id=id, standalone="true")
        others = [await api.all(path, dataset_id=id) for path in ("/experiments", "/audits")]
        return InUse(problem, [*runs, *others[0], *others[1]], [])
    cells = (await api.get(f"/{kind}/{id}")).get("cells", [])
    run_ids = {id, *(cell["run_id"] for cell in cells)}
    aliases = await api.all("/aliases")
    if problem.code == "needed_for_rollback":
        going_back = [each for each in aliases if each["rollback_to"]]
        return InUse(problem, [], [a for a in going_back if a["rollback_to"]["run_id"] in run_ids])
    exports = [each for each in await api.all("/exports") if each["run_id"] in run_ids]
    return InUse(problem, exports, [each for each in aliases if each["run_id"] in run_ids])
