"""Two API processes and a worker that share only PostgreSQL, Redis and S3."""

import ssl
from contextlib import ExitStack

import httpx
import pytest

from tests.servers import S3, Proxy, eventually, self_signed
from tests.service import FAIR, QUICK, Api, Stack, append, erase, fallback, new_stack, path_of

KEY = "k" * 64
LIST = "/v1/models/live/recommendations?user_id=u002"


@pytest.fixture(scope="module")
def s3():
    with S3() as s3:
        yield s3


@pytest.fixture(scope="module")
def stacks():
    """Of the worker and of each API process. Each has a home folder of its own."""
    return []


@pytest.fixture(scope="module")
def apis(tmp_path_factory, s3, stacks):
    with ExitStack() as running:
        env = s3.environment | {"FAIRREC_ADMIN_KEY": KEY}
        stack = running.enter_context(new_stack("servers", tmp_path_factory.mktemp("w"), **env))
        running.enter_context(stack.worker())
        stacks.append(stack)

        def start_api():
            home = tmp_path_factory.mktemp("api")
            stacks.append(own := Stack(home, **stack.env | {"FAIRREC_HOME": str(home)}))
            return running.enter_context(Api(running.enter_context(own.api()).url, KEY))

        yield start_api(), start_api()


@pytest.fixture(scope="module")
def dataset(apis, small_files):
    return apis[0].upload(small_files)


def promote(api, run):
    api.put("/v1/aliases/live", json={"run_id": run["id"], "reason": "a test"}).raise_for_status()


def test_with_s3_the_api_and_a_worker_share_no_disk(apis, s3, stacks, small_files, tmp_path):
    api, earlier = apis[0], set(s3.files.find("fairrec"))
    first = api.upload({part: small_files[part] for part in ("interactions", "users")})
    dataset = api.finish(append(api, first, items=small_files["items"].read_text()))
    api.delete(path_of(first)).raise_for_status()
    promote(api, run := api.train(dataset, "posterior", **FAIR, **QUICK))
    assert api.get(LIST).json()["fallback"] is None
    assert api.get(f"{path_of(run)}/predictions").text.count("\n") > 100
    export = api.finish(api.post("/v1/exports", json={"model": "live", "format": "csv"}))
    assert api.get(f"{path_of(export)}/file").text.count("\n") == 1 + 200 * 10

    api.finish(erase(api, dataset, "u002"))
    assert api.get(LIST).json()["fallback"] == "unknown_user"
    assert stacks[1].command("backup", tmp_path / "fairrec").returncode == 0
    copies = {str(file.relative_to(tmp_path)) for file in tmp_path.glob("fairrec/files/**/*.*")}
    assert copies - earlier == set(s3.files.find("fairrec")) - earlier
    assert "model.safetensors" in str(copies - earlier)

    for path in ("/v1/aliases/live", path_of(run), path_of(dataset)):
        assert api.delete(path).status_code == 204
    eventually(lambda: earlier.issuperset(s3.files.find("fairrec")))
    assert [stack.files() for stack in stacks] == [[]] * 3


def test_a_promotion_holds_in_every_process_once_it_is_answered(apis, dataset):
    runs = [api.train(dataset, seed=seed, **QUICK) for seed, api in enumerate(apis)]
    for api, run in 3 * list(zip(apis, runs, strict=True)):
        promote(api, run)
        assert [each.get(LIST).json()["model"] for each in apis] == [run["id"]] * 2


def test_a_key_works_everywhere_until_it_is_revoked(apis):
    key = apis[0].post("/v1/keys", json={"name": "shop", "scope": "score"}).json()
    clients = [Api(api.base_url, key["key"]) for api in apis]
    assert [client.get("/v1/whoami").status_code for client in clients] == [200, 200]
    apis[0].delete(f"/v1/keys/{key['id']}").raise_for_status()
    assert clients[0].get("/v1/whoami").status_code == 401
    # Sooner than the 30 s after which a process stops trusting what it knows.
    eventually(lambda: clients[1].get("/v1/whoami").status_code == 401, timeout=20)


def test_no_process_serves_a_user_once_the_erasure_has_succeeded(apis, dataset):
    promote(apis[0], apis[0].train(dataset, **QUICK))
    assert [fallback(api, "live", "u003") for api in apis] == [None, None]
    apis[1].finish(erase(apis[0], dataset, "u003"))
    assert [fallback(api, "live", "u003") for api in apis] == ["unknown_user"] * 2


def test_a_sign_in_behind_a_tls_proxy_holds_in_every_process(apis, tmp_path):
    certificate, key = self_signed(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    trust = ssl.create_default_context(cafile=certificate)
    with (
        Proxy(apis[0].base_url.port, tls) as proxy,
        httpx.Client(base_url=proxy.url, verify=trust, trust_env=False, timeout=120) as browser,
    ):

        def sign_in(origin):
            form, headers = {"key": KEY}, {"Origin": origin}
            return browser.post("/console/sign-in?next=/runs", data=form, headers=headers)

        assert sign_in("https://other.test").status_code == 403
        reply = sign_in(proxy.url)
        assert "Secure" in reply.headers["set-cookie"]
        assert reply.next_request.url == f"{proxy.url}/console/runs"
        for api in apis:
            proxy.target_port = api.base_url.port
            assert browser.get("/console/runs").status_code == 200
        browser.post("/console/sign-out", headers={"Origin": proxy.url})
        assert "sign-in" in browser.get("/console/runs").headers["location"]
