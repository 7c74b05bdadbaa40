"""Keys and scopes on every route, size limits, the audit log, logs and metrics."""

import logging
import re
import socket
import stat
from contextlib import suppress

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from fairrec_app.logs import JsonFormatter
from fairrec_app.main import create_app
from tests.servers import eventually
from tests.service import NO_WORKER, Api, refusal

SCOPES = {
    "events": {"any", "events"},
    "score": {"any", "score"},
    "review": {"any", "review"},
    "train": {"any", "events", "score", "review", "train"},
    "admin": {"any", "events", "score", "review", "train", "admin"},
}
OPEN = re.compile(r"/(healthz|readyz|docs.*|openapi.json|static-offline-docs|console.*|)")


def scope_of(method, path):
    """The policy, stated apart from the routes that enforce it."""
    if re.match(r"/v1/(keys|audit-log|erasures)", path):
        return "admin"
    if re.fullmatch(r"/v1/models/{model}/(recommendations|scores|rerank)|/metrics", path):
        return "score"
    if re.fullmatch(r"/v1/datasets/{id}/(events|items)", path):
        return "events"
    if path == "/v1/whoami":
        return "any"
    read = r"/v1/(datasets|runs|audits)(/{id}(/report)?)?|/v1/aliases(/{name}(/history)?)?"
    read += r"|/v1/refreshes(/{id})?|/v1/aliases/{name}/(refreshes|schedule|monitor|checks(/plot)?)"
    if method == "GET" and re.fullmatch(read, path):
        return "review"
    return "train"


def guarded_routes():
    """Taken from the application, so that a route left out of the schema is walked too."""
    for route in iter_route_contexts(create_app().routes):
        if not OPEN.fullmatch(route.path):
            yield from ((method, route.path) for method in route.methods)


def test_every_route_refuses_what_it_must_and_nothing_more(api):
    clients = {scope: api.with_scope(scope) for scope in SCOPES}
    strangers = [Api(api.base_url), Api(api.base_url, "frk_wrong")]
    routes = list(guarded_routes())
    assert len(routes) > 40
    for method, path in routes:
        url = re.sub(r"{\w+}", "missing", path)
        for stranger in strangers:
            assert refusal(stranger.request(method, url)) == (401, "unauthorized"), (method, path)
        for scope, client in clients.items():
            status = client.request(method, url).status_code
            allowed = scope_of(method, path) in SCOPES[scope]
            assert (status != 403) == allowed, (method, path, scope, status)
            assert status != 401
            assert status < 500


@pytest.mark.parametrize(
    ("key", "path", "length", "status"),
    [
        ("wrong", "/v1/datasets", 10**9, 401),
        ("score", "/v1/datasets", 10**9, 403),
        ("admin", "/v1/datasets", 10**11, 413),
        ("admin", "/v1/runs", 10**8, 413),
    ],
)
def test_a_refusal_comes_before_the_body_is_sent(api, key, path, length, status):
    client = Api(api.base_url, key) if key == "wrong" else api.with_scope(key)
    head = (
        f"POST {path} HTTP/1.1\r\nHost: test\r\n"
        f"Authorization: {client.headers['Authorization']}\r\n"
        f"Content-Type: multipart/form-data; boundary=x\r\nContent-Length: {length}\r\n\r\n"
    )
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=60) as connection:
        connection.sendall(head.encode())
        answer = connection.recv(4096).decode()
    assert answer.startswith(f"HTTP/1.1 {status}")
    assert "application/problem+json" in answer


def test_a_body_of_undeclared_length_is_cut_off_at_the_limit(api):
    reply = api.post("/v1/runs", content=(b" " * 2**20 for _ in range(17)))
    assert refusal(reply) == (413, "too_large")


def test_a_key_is_stored_hashed_and_revoked_in_every_process(api, stack):
    made = api.post("/v1/keys", json={"name": "storefront", "scope": "score"}).json()
    assert made["key"] not in str(stack.sql("SELECT * FROM keys")) + api.get("/v1/keys").text
    with stack.api(**NO_WORKER) as second, Api(second.url, made["key"]) as elsewhere:
        assert elsewhere.get("/v1/whoami").json()["name"] == "storefront"
        assert api.delete(f"/v1/keys/{made['id']}").status_code == 204
        assert Api(api.base_url, made["key"]).get("/v1/whoami").status_code == 401
        eventually(lambda: elsewhere.get("/v1/whoami").status_code == 401, timeout=20)
    events = api.get("/v1/audit-log", params={"target": made["id"]}).json()["items"]
    assert [event["action"] for event in events] == ["key.revoke", "key.create"]


def test_the_audit_log_names_who_uploaded_promoted_and_erased(api, run):
    admin = api.with_scope("admin")
    dataset = admin.upload({"interactions": "user_id,item_id\nu1,i1\n"})
    admin.put("/v1/aliases/logged", json={"run_id": run["id"], "reason": "test"}).raise_for_status()
    erasure = {"user_ids": ["nobody-7f3a"], "dataset_id": dataset["id"]}
    admin.finish(admin.post("/v1/erasures", json=erasure))
    admin.delete("/v1/aliases/logged")
    log = api.get("/v1/audit-log")
    me = admin.get("/v1/whoami").json()["id"]
    actions = {event["action"] for event in log.json()["items"] if event["key_id"] == me}
    assert actions >= {"dataset.create", "alias.promote", "erasure.create"}
    assert "nobody-7f3a" not in log.text


def test_the_first_start_makes_a_key_and_files_for_their_owner_alone(service, stack, dataset):
    assert len(service.key) > 40
    assert stat.S_IMODE((service.home / "admin.key").stat().st_mode) == 0o600
    for file in stack.files():
        with suppress(FileNotFoundError):  # uploads are deleted just after their job ends
            assert stat.S_IMODE(file.stat().st_mode) & 0o077 == 0


def test_logs_follow_a_request_into_the_worker_and_hold_no_ids_or_keys(api, service, stack, run):
    person = "person-91c4"
    api.get(f"/v1/models/{run['id']}/recommendations", params={"user_id": person, "k": "x"})
    api.get(f"/v1/users/{person}")
    files = {"interactions": ("rows.csv", f"user_id,item_id,rating\n{person},i1,{person}\n")}
    reply = api.post("/v1/datasets", files=files, headers={"X-Request-ID": "follow-me-1"})
    assert reply.headers["X-Request-ID"] == "follow-me-1"
    api.wait(reply)

    def events():
        return {entry["event"] for entry in stack.log() if entry.get("request_id") == "follow-me-1"}

    eventually(lambda: events() == {"request", "job started", "job ended"})
    everything = str(stack.log()) + api.get("/metrics").text
    assert person not in everything
    assert service.key not in everything


def test_an_exception_is_logged_without_its_message():
    error = KeyError("person-91c4")
    record = logging.makeLogRecord({"msg": "failed", "exc_info": (KeyError, error, None)})
    line = JsonFormatter().format(record)
    assert "KeyError" in line
    assert "person-91c4" not in line


def test_health_is_open_and_metrics_count_requests_and_jobs(api, service, run):
    for path in ("/healthz", "/readyz", "/docs", "/openapi.json"):
        assert httpx.get(service.url + path, trust_env=False).status_code == 200
    metrics = api.get("/metrics").text
    assert 'fairrec_request_seconds_count{method="POST",route="/v1/runs",status="202"}' in metrics
    assert re.search(r'fairrec_jobs{kind="run",state="succeeded"} [1-9]', metrics)
    assert re.search(r"fairrec_workers [1-9]", metrics)
