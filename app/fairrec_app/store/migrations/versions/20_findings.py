"""Give stored results a finding for their one requirement, and mark the paper's exact step.

A refitted run's verdict becomes that of the model that it serves.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "findings"
down_revision = "job_files"

GAP_FIELDS = "estimate", "low", "high", "true", "disclosed_only", "worst_case"


def upgrade() -> None:
    connection, json = op.get_bind(), sa.JSON(none_as_null=True)
    for name in ("runs", "audits"):
        columns = map(
            sa.column, ("id", "verdict", "spec", "result"), (None, None, json, json), strict=True
        )
        table = sa.table(name, *columns)
        for id in connection.scalars(
            sa.select(table.c.id).where(table.c.result.is_not(None))
        ).all():
            own = table.c.id == id
            spec, result = connection.execute(
                sa.select(table.c.spec, table.c.result).where(own)
            ).one()
            for evaluation in filter(None, map(result.get, ("test", "baseline", "served"))):
                if evaluation["verdict"]:
                    evaluation.setdefault("requirements", [_finding(spec, evaluation)])
            if spec.get("objective") == "rating" and spec["method"] not in ("mf", "posterior"):
                spec.setdefault("fine_tuning", "paper")
            verdict = (result.get("served") or result["test"])["verdict"]
            connection.execute(
                table.update().where(own).values(spec=spec, result=result, verdict=verdict)
            )


def _finding(spec: dict[str, Any], evaluation: dict[str, Any]) -> dict[str, Any]:
    criterion, by_group = spec["criterion"], {}
    gap = evaluation["dp" if criterion == "demographic_parity" else criterion]
    if criterion == "exposure":
        by_group = gap["by_category"][gap["category"]]["by_group"]
    elif criterion == "demographic_parity":
        by_group = {
            g: f["mean_score"] for g, f in evaluation["by_group"].items() if f["mean_score"]
        }
    return {
        "attribute": spec["attribute"],
        "criterion": criterion,
        "tolerance": spec["tolerance"],
        "verdict": evaluation["verdict"],
        "gap": {name: gap[name] for name in GAP_FIELDS},
        "ratio": evaluation["ratio"],
        "by_group": by_group,
        "category": gap.get("category"),
    }
