"""Large requests and long polls, which must not hold up the lists."""

import json
import socket
from contextlib import ExitStack

import psutil
import pytest

from fairrec_app.waiting import MAX_WAITS_OF_A_KEY
from tests.servers import eventually
from tests.service import QUICK, Api, path_of, refusal, start_long_run

pytestmark = pytest.mark.one_stack

MANY = [f"x{number}" for number in range(200_000)]


@pytest.fixture(scope="module")
def lists(api, small_dataset):
    return f"/v1/models/{api.train(small_dataset, **QUICK)['id']}/recommendations"


def second_process(service):
    children = psutil.Process(service.process.pid).children()
    (found,) = [child for child in children if "fairrec_app.large_requests" in child.cmdline()]
    return found


def test_a_large_request_is_answered_alike_by_a_process_that_is_replaced(api, service, lists):
    few = {"user_ids": ["u001"], "candidates": ["job01", "job02"]}
    many = few | {"candidates": few["candidates"] + MANY}
    expected = api.post(lists, json=few).json() | {"unknown_candidates": sorted(MANY)}
    assert len(expected["results"][0]["items"]) > 0
    reply = api.post(lists, json=many, headers={"X-Request-ID": "a-large-one"})
    assert (reply.json(), reply.headers["X-Request-ID"]) == (expected, "a-large-one")

    second_process(service).kill()
    eventually(lambda: api.post(lists, json=many).status_code != 503)
    unannounced = iter([json.dumps(many).encode()])  # sent in chunks, with no length
    reply = api.post(lists, content=unannounced, headers={"Content-Type": "application/json"})
    assert reply.json() == expected
    assert refusal(api.with_scope("score").post(lists, json=many)) == (403, "forbidden")


def test_a_million_faults_cost_the_serving_process_little(api, service, lists):
    serving = psutil.Process(service.process.pid)
    unknown = {"user_ids": ["u001"], **{f"f{number}": 0 for number in range(10**6)}}
    bad_bins = {"dataset_id": "none", "bins": ["x"] * 10**6}
    before = serving.cpu_times().user
    for path, body, named in (lists, unknown, "`f0`: no such"), ("/v1/runs", bad_bins, "`bins"):
        reply = api.post(path, json=body)
        assert refusal(reply) == (422, "invalid_request")
        assert named in reply.json()["detail"]
    assert serving.cpu_times().user - before < 1  # CPU time, which other programs do not stretch


def test_many_faults_after_good_values_and_in_a_form_are_refused(api, small_dataset):
    spec = {"dataset_id": small_dataset["id"], "bins": [1] * 500 + ["x"] * 15_000}
    for fields in (spec, spec | {"bins": ["x"] * 100_000}):
        form = {"files": {"scores": ("s.csv", "a,b\n")}, "data": {"spec": json.dumps(fields)}}
        for reply in api.post("/v1/runs", json=fields), api.post("/v1/audits", **form):
            assert refusal(reply) == (422, "invalid_request")


def test_a_key_has_a_limited_number_of_long_polls_which_end_with_their_clients(api, small_dataset):
    key = api.post("/v1/keys", json={"name": "waiter", "scope": "admin"}).json()["key"]
    run = start_long_run(api, small_dataset, factors=128)
    queued = api.post_run(small_dataset, **QUICK).json()
    brief = f"{path_of(queued)}?wait=0.01"
    head = (
        f"GET {path_of(queued)}?wait=60 HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n\r\n"
    )
    with Api(api.base_url, key) as waiter:
        with ExitStack() as connections:

            def fill_up():
                for _ in range(MAX_WAITS_OF_A_KEY // 4):
                    connection = socket.create_connection(("127.0.0.1", api.base_url.port))
                    connections.enter_context(connection).sendall(head.encode())
                return (reply := waiter.get(brief)).is_error and [reply]

            assert refusal(*eventually(fill_up, timeout=20)) == (429, "too_many_waits")
            assert waiter.get(path_of(queued)).is_success
            assert api.get(brief).is_success
        eventually(lambda: waiter.get(brief).is_success, timeout=30)
        assert api.read(queued)["state"] == "queued"
    api.post(f"{path_of(run)}/cancel")
    api.finish(queued)
