"""A key reaches only its datasets, and what is built on them."""

import json
import re

import pytest

from fairrec.client import Client
from tests.app.test_console import signed_in
from tests.service import FAIR, QUICK, Api, path_of, refusal

ROWS = "user_id,item_id\nu1,i1\n"


def new_key(api, scope, **more):
    """A client with a new key, whose reply is its `made`."""
    made = api.post("/v1/keys", json={"name": "team", "scope": scope, **more})
    client = Api(api.base_url, made.raise_for_status().json()["key"])
    client.made = made.json()
    return client


def build_everything(api, dataset, alias):
    """One resource of each kind on this dataset, by the name of its collection."""
    run = api.train(dataset, **FAIR, **QUICK)
    api.put(f"/v1/aliases/{alias}", json={"run_id": run["id"], "reason": "x"}).raise_for_status()
    api.put(f"/v1/aliases/{alias}/schedule", json={"cron": "0 0 29 2 *"}).raise_for_status()
    api.put(f"/v1/aliases/{alias}/monitor", json={"cron": None}).raise_for_status()
    grid = {"base": {"dataset_id": dataset["id"], **QUICK}, "grid": {"method": ["mf"]}}
    scores = {"scores": ("scores.csv", api.get(f"{path_of(run)}/predictions").text)}
    spec = {"spec": json.dumps({"dataset_id": dataset["id"], **FAIR})}
    return {
        "datasets": dataset["id"],
        "runs": run["id"],
        "aliases": alias,
        "refreshes": api.finish(api.post(f"/v1/aliases/{alias}/refreshes"))["id"],
        "experiments": api.finish(api.post("/v1/experiments", json=grid))["id"],
        "audits": api.finish(api.post("/v1/audits", files=scores, data=spec))["id"],
        "exports": api.finish(api.post("/v1/exports", json={"model": alias}))["id"],
    }


def operations(api):
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        yield from ((method.upper(), path, operation) for method, operation in methods.items())


def requests_about(ids, method, path, operation, schemas):
    """Valid requests for an operation that name these resources wherever one can be named."""
    collection = path.split("/")[2] if path.startswith("/v1/") else None
    for model in [ids["aliases"], ids["runs"]]:
        url = re.sub(r"{(id|name)}", lambda _: ids[collection], path).replace("{model}", model)
        request = {"params": {}}
        for parameter in operation.get("parameters", []):
            name = parameter["name"]
            if parameter["in"] == "query" and name.endswith("_id"):
                kind = {"first_id": "datasets"}.get(name, f"{name.removesuffix('_id')}s")
                request["params"][name] = "u001" if name == "user_id" else ids[kind]

        def filled(text, model=model):
            text = text.replace("DATASET_ID", ids["datasets"]).replace("RUN_ID", ids["runs"])
            return text.replace("production", model)

        content = operation.get("requestBody", {}).get("content", {})
        if body := content.get("application/json"):
            named = [example["value"] for example in body.get("examples", {}).values()]
            example = [*named, *body["schema"].get("examples", []), {}][0]
            request["json"] = json.loads(filled(json.dumps(example)))
        elif form := content.get("multipart/form-data"):
            fields = schemas[form["schema"]["$ref"].rpartition("/")[2]]["properties"]
            parts = {"interactions", "scores", "file"} & fields.keys()
            request["files"] = dict.fromkeys(parts, ("rows.csv", ROWS))
            request["data"] = {
                n: filled(f["examples"][0]) for n, f in fields.items() if n == "spec"
            }
        yield url, request


@pytest.fixture(scope="module")
def owner(api):
    return new_key(api, "train")


@pytest.fixture(scope="module")
def theirs(owner, small_files):
    """Made by a key that was granted nothing, which so reaches what it uploads."""
    return build_everything(owner, owner.upload(small_files), "theirs")


@pytest.fixture(scope="module")
def stranger(api, small_files):
    stranger = new_key(api, "train")
    stranger.run = stranger.train(stranger.upload(small_files), **QUICK)
    return stranger


@pytest.mark.parametrize("scope", ["train", "review", "score"])
def test_every_route_answers_for_what_is_out_of_reach_as_for_what_does_not_exist(
    api, owner, theirs, stranger, scope
):
    key = new_key(api, scope, datasets=[stranger.run["dataset_id"]])
    missing = {kind: f"{id[:-19]}{'0' * 19}" for kind, id in theirs.items()} | {
        "aliases": "nobodys"
    }
    schemas = api.get("/openapi.json").json()["components"]["schemas"]
    refused = 0
    for method, path, operation in operations(api):
        if operation.get("x-scope") in (None, "admin") or path in ("/metrics", "/v1/workers"):
            continue
        both = [requests_about(ids, method, path, operation, schemas) for ids in (theirs, missing)]
        for (url, request), (other_url, other) in zip(*both, strict=True):
            reply = key.request(method, url, **request)
            if (url, request) == (other_url, other):  # It names nothing, and must tell of nothing.
                assert reply.status_code in (200, 202, 403), (method, path, reply.text)
                assert not [id for id in theirs.values() if id in reply.text], (method, path)
                continue
            text = reply.text
            for kind, id in theirs.items():
                text = text.replace(id, missing[kind])
            assert text == key.request(method, other_url, **other).text, (method, path)
            if reply.is_success:
                assert reply.json()["items"] == [], (method, path)
                assert not [id for id in theirs.values() if id in key.get(url).text], path
            else:
                assert reply.status_code in (403, 404), (method, path, reply.text)
                refused += reply.status_code == 404
            if method == "GET":
                assert owner.request(method, url, **request).is_success, path
    assert refused >= {"train": 70, "review": 14, "score": 3}[scope]


def test_a_train_key_cannot_take_over_an_alias_or_learn_of_a_failed_run(owner, theirs, stranger):
    body = {"run_id": stranger.run["id"], "reason": "mine"}
    for more in ({}, {"expect_run_id": ""}):
        reply = stranger.put("/v1/aliases/theirs", json=body | more)
        assert refusal(reply) == (404, "not_found")
        assert theirs["runs"] not in reply.text
    assert owner.get("/v1/aliases/theirs").json()["run_id"] == theirs["runs"]

    run = owner.post_run({"id": theirs["datasets"]}, min_user_interactions=10**6)
    url = f"/v1/models/{owner.wait(run)['id']}/recommendations?user_id=u001"
    assert [key.get(url).status_code for key in (owner, stranger, owner)] == [409, 404, 409]


def test_an_alias_that_moved_between_datasets_shows_each_key_its_own_part(
    api, owner, theirs, stranger
):
    url = "/v1/aliases/shared"
    for run_id in (theirs["runs"], stranger.run["id"]):
        api.put(url, json={"run_id": run_id, "reason": "x"}).raise_for_status()
    assert owner.get(url).status_code == 404
    replies = [stranger.get(url), stranger.get(f"{url}/history"), stranger.post(f"{url}/rollback")]
    assert [reply.status_code for reply in replies] == [200, 200, 404]
    assert not [reply for reply in replies if theirs["runs"] in reply.text]
    kept = owner.delete(f"/v1/runs/{theirs['runs']}")
    assert refusal(kept) == (409, "needed_for_rollback")
    assert "shared" not in kept.text
    api.delete(url)


def test_a_score_key_reaches_all_aliases_or_those_of_its_datasets(api, theirs):
    url = "/v1/models/theirs/recommendations?user_id=u001"
    grants = [{}, {"datasets": "all"}, {"datasets": [theirs["datasets"]]}, {"datasets": []}]
    statuses = [new_key(api, "score", **more).get(url).status_code for more in grants]
    assert statuses == [200, 200, 200, 404]


def test_a_grant_stands_for_all_versions_and_an_admin_changes_it(api, service):
    def append():
        files = {"interactions": ("rows.csv", ROWS)}
        return api.finish(api.post(f"{path_of(first)}/versions", files=files))

    first = api.upload({"interactions": ROWS})
    second = append()
    key = new_key(api, "train", datasets=[second["id"]])
    every = [append()["id"], second["id"], first["id"]]
    assert [each["id"] for each in key.get("/v1/datasets").json()["items"]] == every

    upload = {"files": {"interactions": ("rows.csv", ROWS)}, "headers": {"Idempotency-Key": "1"}}
    own = key.finish(key.post("/v1/datasets", **upload))
    assert key.get("/v1/whoami").json()["datasets"] == [first["id"], own["id"]]
    api.delete(path_of(first))
    with Client(service.url, service.key) as client:
        assert client.keys.set_datasets(key.made["id"], first["id"]).datasets == [first["id"]]
        assert [key.get(path_of(job)).status_code for job in (second, own)] == [200, 404]
        assert key.post("/v1/datasets", **upload).status_code == 404
        assert client.keys.set_datasets(key.made["id"], "all").datasets == "all"
    assert key.get(path_of(own)).status_code == 200
    event = api.get("/v1/audit-log", params={"target": key.made["id"]}).json()["items"][0]
    assert (event["action"], event["details"]["datasets"]) == ("key.change", "all")


def test_a_grant_that_cannot_hold_makes_no_key(api, theirs):
    for scope, datasets, status in [
        ("train", ["nothing"], 404),
        ("admin", [theirs["datasets"]], 422),
    ]:
        body = {"name": "never made", "scope": scope, "datasets": datasets}
        assert api.post("/v1/keys", json=body).status_code == status
    assert "never made" not in api.get("/v1/keys").text


def test_the_console_makes_changes_and_revokes_a_key(service, theirs):
    page = f"/console/runs/{theirs['runs']}"
    with signed_in(service, service.key) as admin:
        form = {"name": "analyst", "scope": "review", "datasets": theirs["datasets"]}
        secret = re.search(r"frk_[\w-]+", admin.post("/console/keys", data=form).text)[0]
        key = f"/console/keys/{Api(service.url, secret).get('/v1/whoami').json()['id']}"
        assert secret not in admin.get("/console/keys").raise_for_status().text
        with signed_in(service, secret) as analyst:
            assert [analyst.get(url).status_code for url in (page, "/console/keys")] == [200, 403]
            admin.post(f"{key}/datasets", data={"datasets": ""})
            assert [analyst.get(url).status_code for url in (page, f"{page}/report")] == [404, 404]
            admin.post(f"{key}/revoke")
            assert analyst.get(page).status_code == 303
