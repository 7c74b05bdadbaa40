"""Fills the report's template."""

import base64
import hashlib
import re
from collections.abc import Mapping
from importlib.resources import files

from jinja2 import BaseLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from fairrec.registry import criterion_class
from fairrec.report import numbers, wording
from fairrec.report.statements import baseline_of, models_of, statements
from fairrec.results import MIN_GROUP_USERS, AuditResult, RunResult
from fairrec.spec import AuditSpec
lazy from fairrec import plots

_FOLDER = files(__package__) / "templates"
BASE_STYLE = (_FOLDER / "base.css").read_text("utf-8")
_STYLE = BASE_STYLE + (_FOLDER / "report.css").read_text("utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)


def _with_code(message: str) -> Markup:
    """Messages put the names of settings in backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def new_environment(loader: BaseLoader) -> Environment:
    """Escapes every value, and has what `findings.html` needs."""
    templates = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "wording": wording,
        "numbers": numbers,
        "statements": statements,
        "baseline_of": baseline_of,
        "models_of": models_of,
        "criterion_class": criterion_class,
        "MIN_GROUP_USERS": MIN_GROUP_USERS,
    }
    templates.filters |= {
        "count": "{:,}".format,
        "percent": "{:.1%}".format,
        "with_code": _with_code,
    }
    return templates


_templates = new_environment(PackageLoader(__package__))


def render_report(
    spec: AuditSpec, result: AuditResult, *, identity: Mapping[str, str] | None = None
) -> str:
    """The page for a resolved `spec` and its `result`.

    `identity` holds lines for the page's head, such as `{"Run": "2f9c"}`.
    """
    return _templates.get_template("report.html").render(
        spec=spec,
        result=result,
        is_run=isinstance(result, RunResult),
        baseline=baseline_of(spec, result),
        plots=draw_findings(spec, result),
        identity=identity or {},
        style=Markup(_STYLE),
        policy=CONTENT_SECURITY_POLICY,
    )


def draw_findings(spec: AuditSpec, result: AuditResult) -> dict[str, Markup]:
    """Those of the plots `gaps`, `exposure` and `frontier` that the result has figures for.

    All are about the first requirement's attribute.
    """
    if not (found := statements(spec, result)):
        return {}
    first, model, baseline = found[0], result.decisive, baseline_of(spec, result)
    tolerance, percent = first.finding.tolerance, first.criterion.is_share
    before = wording.gaps_by_stratum(baseline) if baseline else {}
    drawn = {"gaps": plots.gaps(wording.gaps_by_stratum(model), before, tolerance, percent=percent)}
    if model.exposure and model.exposure.by_category:
        limits = (s.finding.tolerance for s in found if s.finding.category and s.is_first_attribute)
        earlier = baseline.exposure if baseline else None
        drawn["exposure"] = plots.exposure(model.exposure, earlier, next(limits, None))
    tried = result.frontier if isinstance(result, RunResult) else []
    validation = result.validation if isinstance(result, RunResult) else None
    if len(tried) > 1 and (validation or tried[-1].kept is not None):
        drawn["frontier"] = plots.frontier(tried, validation, tolerance, percent=percent)
    return {name: Markup(svg) for name, svg in drawn.items()}
