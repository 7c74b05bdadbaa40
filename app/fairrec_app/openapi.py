"""What FastAPI cannot see of the API: the key check, and errors as problem documents."""

from typing import Any

from fairrec_app.problems import MEDIA_TYPE, ProblemDocument

DESCRIPTION = """
Train and serve recommenders that are fair between user groups when few users disclosed theirs.

1. Press **Authorize** and give a key. The first start writes one to `admin.key` in `FAIRREC_HOME`.
2. Send your files, or those that `fairrec sample .` writes, to `POST /v1/datasets`.
3. Send the dataset's id to `POST /v1/runs`. Then `GET /v1/runs/{id}?wait=60` gives the verdict.
4. Ask `GET /v1/models/{model}/recommendations` for a user's list. The model is the run's id.

Every error is a problem document. Its `code` is stable and meant for programs, and its `detail`
says what failed and how to fix it.
"""

REFUSALS = {
    "400": "The body cannot be parsed.",
    "401": "No key, or a wrong one.",
    "403": "The key's scope does not allow this.",
    "404": "No such resource, or none that the key reaches.",
    "409": "The resource is not in a state that allows this.",
    "413": "The body is over the limit.",
    "422": "A field is unknown, or its value cannot work.",
    "429": "Too many jobs are queued.",
    "503": "The database or the file store cannot be reached.",
    "507": "The disk is full.",
}


def _refusals(method: str, path: str, operation: dict[str, Any]) -> set[str]:
    statuses = set() if path == "/healthz" else {"503"}
    if "x-scope" in operation:
        statuses |= {"401", "403"}
    if "422" in operation["responses"]:
        statuses.add("422")
    if "{" in path or method != "get":
        statuses |= {"404", "409"}
    if "requestBody" in operation:
        statuses |= {"400", "413"}
    if "202" in operation["responses"]:
        statuses |= {"429", "507"}
    return statuses


def complete(schema: dict[str, Any]) -> None:
    components = schema["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    components["schemas"]["Problem"] = ProblemDocument.model_json_schema() | {"title": "Problem"}
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    problem = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            for status in sorted(_refusals(method, path, operation)):
                operation["responses"][status] = {
                    "description": REFUSALS[status],
                    "content": problem,
                }
            if scope := operation.get("x-scope"):
                operation["security"] = [{"key": []}]
                needs = "Takes any key." if scope == "any" else f"Needs the scope `{scope}`."
                operation["description"] = f"{operation.get('description', '')}\n\n{needs}".strip()
