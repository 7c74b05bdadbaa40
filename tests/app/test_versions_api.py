"""An append builds on the latest version, however appends arrive and end."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pyarrow.parquet as pq
import pytest

from tests.servers import eventually
from tests.service import QUICK, Api, erase, new_stack, path_of, refusal

USERS = [f"u{number}" for number in range(12)]
ROWS = "user_id,item_id\n" + "".join(f"{user},i0\n" for user in USERS)


def append(api, dataset, options="", headers=None, **files):
    parts = {part: (f"{part}.csv", text) for part, text in files.items()}
    url = f"{path_of(dataset)}/versions"
    return api.post(url, files=parts, data={"options": options}, headers=headers)


def consent(users, allowed):
    return "user_id,allow_inference\n" + "".join(f"{user},{allowed}\n" for user in users)


def rows_and_refusals(version):
    return version["profile"]["interactions"], version["profile"]["consent"]["refused"]


def test_an_append_to_an_older_version_keeps_the_rows_and_refusals_since(api):
    first = api.upload({"interactions": ROWS})
    row = "user_id,item_id\nu0,{}\n".format
    second = api.finish(append(api, first, interactions=row("i1"), users=consent(USERS[:10], "no")))
    third = api.finish(append(api, first, interactions=row("i2")))
    assert (third["version"], third["previous_id"]) == (3, second["id"])
    assert rows_and_refusals(third) == (14, 10)


def test_a_repeated_append_is_one_version_also_after_later_ones(api):
    first = api.upload({"interactions": ROWS})
    request = {"users": consent(["u0"], "no"), "headers": {"Idempotency-Key": "monday"}}
    second = api.finish(append(api, first, **request))
    api.finish(append(api, first, users=consent(["u1"], "no")))
    assert append(api, first, **request).json()["id"] == second["id"]


def test_a_dataset_that_was_never_read_takes_no_append(api):
    failed = api.wait(api.post_dataset({"interactions": "user_id,item_id\n"}))
    assert refusal(append(api, failed, interactions=ROWS)) == (409, "dataset_not_ready")
    assert len(api.get("/v1/datasets", params={"first_id": failed["id"]}).json()["items"]) == 1


def stored_parts(stack, versions):
    """The versions whose events are on disk, each with the size of its files."""
    sizes = {each["id"]: sum(f.stat().st_size for f in stack.files_of(each)) for each in versions}
    return {id: size for id, size in sizes.items() if size}


def test_an_append_stores_only_itself_and_any_version_may_be_deleted(stack, api, small_files):
    first = api.upload(small_files)
    row = "user_id,item_id,rating,timestamp\n{},job01,5,1800000000\n".format
    second, third = (api.finish(append(api, first, interactions=row(user))) for user in "xy")
    assert second["profile"]["added"] == {
        "interactions": 1,
        "users": 1,
        "items": 0,
        "posted_events": 0,
    }
    made = first, second, third
    sizes = stored_parts(stack, made)
    assert sizes[third["id"]] < sizes[first["id"]] / 3

    for version in first, second:
        assert api.delete(path_of(version)).status_code == 204
        assert api.get(path_of(version)).status_code == 404
    assert stored_parts(stack, made) == sizes
    rows = first["profile"]["interactions"]
    assert api.train(third, **QUICK)["result"]["data"]["interactions"] == rows + 2
    fourth = api.finish(append(api, first, users=consent(["x"], "no")))
    assert fourth["profile"]["interactions"] == rows + 2

    for run in api.get("/v1/runs", params={"dataset_id": third["id"]}).json()["items"]:
        api.delete(path_of(run))
    for version in third, fourth:
        assert api.delete(path_of(version)).status_code == 204
    eventually(lambda: not stored_parts(stack, [*made, fourth]))


def test_the_parts_of_deleted_versions_are_merged_and_erased_from(stack, api):
    first = api.upload({"interactions": ROWS})
    rows = (f"user_id,item_id\nu0,i{number}\ngnu-41,i{number}\n" for number in range(1, 12))
    made = [
        first,
        *[api.finish(sent) for sent in [append(api, first, interactions=r) for r in rows]],
    ]
    with ThreadPoolExecutor(len(made)) as threads:
        assert {r.status_code for r in threads.map(api.delete, map(path_of, made[:-1]))} == {204}
    made.append(api.finish(append(api, first, users=consent(["u0"], "no"))))
    assert rows_and_refusals(made[-1]) == (12 + 22, 1)
    eventually(lambda: sum(bool(stack.files_of(each)) for each in made) <= 4)

    receipt = api.finish(erase(api, made[-1], "gnu-41"))["receipt"]
    assert receipt["datasets"] == [version["id"] for version in made[-2:]]
    assert [rows_and_refusals(api.read(each)) for each in made[-2:]] == [(23, 0), (23, 1)]
    tables = [pq.read_table(file) for each in made for file in stack.files_of(each)]
    assert "gnu-41" not in str([table.to_pydict() for table in tables])


def test_a_version_needs_no_files_if_something_was_posted(api):
    first = api.upload({"interactions": ROWS, "users": consent(["u0"], "no")})
    url = path_of(first)
    assert refusal(api.post(f"{url}/versions")) == (422, "missing_file")
    event = {"user_id": "new", "item_id": "i0", "event": "Apply"}
    api.post(f"{url}/events", json={"events": [event]}).raise_for_status()
    profile = api.finish(api.post(f"{url}/versions"))["profile"]
    assert (profile["events"], profile["added"]["posted_events"]) == (
        {"apply": 1, "interaction": 12},
        1,
    )

    allowing = {"users": [{"user_id": user, "allow_inference": True} for user in ("u0", "u1")]}
    api.post(f"{url}/users", json=allowing).raise_for_status()
    profile = api.finish(append(api, first, users=consent(["u1"], "no")))["profile"]
    assert (profile["interactions"], profile["consent"]) == (
        13,
        {"allowed": 1, "refused": 1, "unstated": 11},
    )


def test_a_preview_needs_no_known_columns_and_options_are_not_for_review(api):
    reply = api.post("/v1/datasets/previews", files={"file": "1|F\n2|M\n"}, data={"part": "users"})
    assert [column["values"] for column in reply.json()["columns"]] == [["1", "2"], ["F", "M"]]
    assert refusal(api.post("/v1/datasets/previews", files={"file": ""}))[0] == 422
    dataset = api.upload({"interactions": ROWS}, options='{"group_values": ["NA"]}', name=" ")
    assert (dataset["name"], dataset["options"]) == ("interactions.csv", {"group_values": ["NA"]})
    key = api.post("/v1/keys", json={"name": "r", "scope": "review", "datasets": [dataset["id"]]})
    assert Api(api.base_url, key.json()["key"]).read(dataset)["options"] is None


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """An API on PostgreSQL, for which each test starts its own workers."""
    with (
        new_stack("servers", tmp_path_factory.mktemp("versions")) as stack,
        stack.api() as service,
        Api(service.url, service.key) as api,
    ):
        yield stack, api


def test_appends_at_once_lose_nothing(api):
    check_appends_at_once(api)


def check_appends_at_once(api):
    first = api.upload({"interactions": ROWS})

    def send(user):
        rows = f"user_id,item_id\n{user},i1\n"
        return append(api, first, interactions=rows, users=consent([user], "no"))

    with ThreadPoolExecutor(8) as threads:
        made = [api.finish(reply) for reply in list(threads.map(send, USERS[:8]))]
    made.sort(key=lambda version: version["version"])
    assert [version["version"] for version in made] == list(range(2, 10))
    assert [rows_and_refusals(version) for version in made] == [(12 + n, n) for n in range(1, 9)]


def test_two_workers_apply_appends_in_order_past_one_that_fails_or_is_cancelled(servers):
    stack, api = servers
    many = "user_id,item_id\n" + "".join(f"u0,n{number}\n" for number in range(300_000))
    users = "user_id,gender,age\nu0,F,30\n"
    first = api.post_dataset({"interactions": ROWS}, options='{"missing_values": ["-"]}').json()
    slow = append(api, first, interactions=many, users=consent(["u1"], "yes")).json()
    broken = append(api, slow, '{"attributes": ["age"]}', users="user_id,gender\n").json()
    cancelled = append(api, broken, users=consent(USERS, "no")).json()
    api.post(f"{path_of(cancelled)}/cancel")
    refusing = append(api, cancelled, users=consent(["u1"], "no")).json()
    last = append(api, first, users=users + "u2,-,-\n").json()

    with ExitStack() as workers:
        for _ in range(2):
            workers.enter_context(stack.worker())
        last = api.finish(last)
        assert [api.read(job)["state"] for job in (broken, cancelled)] == ["failed", "cancelled"]
        assert api.read(refusing)["previous_id"] == slow["id"]
        assert rows_and_refusals(last) == (300_012, 1)
        found = {name: each["distinct"] for name, each in last["profile"]["attributes"].items()}
        assert found == {"gender": 1, "age": 1}

        eventually(lambda: len(api.get("/v1/workers").json()["items"]) == 2)
        check_appends_at_once(api)
