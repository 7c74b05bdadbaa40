"""Faults of S3, files that survive a power cut, and backups that move a deployment."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.servers import S3, Proxy, eventually
from tests.service import (
    FAIR,
    NO_WORKER,
    QUICK,
    Api,
    Stack,
    append,
    erase,
    flip_a_bit,
    new_stack,
    path_of,
)

LIST = "/v1/models/live/recommendations?user_id=u002"


PAUSED_BACKUP = """
import sys
from fairrec_app import backup
from fairrec_app.cli import main

def after_a_pause(*arguments, copy=backup._copy_folder):
    print(flush=True)
    sys.stdin.read()
    return copy(*arguments)

backup._copy_folder = after_a_pause
main(["backup", sys.argv[1]])
"""


NOTE_SYNCS = """
import json, os, sqlite3

def fsync(descriptor, sync=os.fsync):
    sync(descriptor)
    home = os.environ["FAIRREC_HOME"]
    path = os.readlink(f"/proc/self/fd/{descriptor}")
    jobs = sqlite3.connect(f"{home}/fairrec.db").execute("SELECT id, output FROM jobs").fetchall()
    with open(f"{home}/syncs", "a") as notes:
        notes.write(json.dumps([path, dict(jobs)]) + "\\n")

os.fsync = fsync
"""


@pytest.fixture(scope="class")
def live(tmp_path_factory, small_files):
    """An embedded service that notes its syncs, and serves a run under the alias `live`."""
    folder = tmp_path_factory.mktemp("live")
    (folder / "sitecustomize.py").write_text(NOTE_SYNCS if sys.platform == "linux" else "")
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    stack = Stack(folder / "home", PYTHONPATH=paths)
    with stack.running() as service, Api(service.url, service.key) as api:
        # The version that is served needs the files of one that has been deleted.
        first = api.upload({part: small_files[part] for part in ("interactions", "users")})
        dataset = api.finish(append(api, first, items=small_files["items"].read_text()))
        api.delete(path_of(first)).raise_for_status()
        run = api.train(dataset, "posterior", **FAIR, **QUICK)
        body = {"run_id": run["id"], "reason": "a test"}
        api.put("/v1/aliases/live", json=body).raise_for_status()
        yield stack, api, dataset, run


@pytest.fixture
def exits():
    with ExitStack() as exits:
        yield exits


class TestOneHome:
    """Each test erases a user of its own."""

    @pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
    def test_files_and_their_folders_are_synced_before_the_commit_that_names_them(
        self, live, tmp_path
    ):
        stack, api, dataset, _ = live
        api.finish(api.post("/v1/exports", json={"model": "live"}))
        files = {file for file in stack.files() if not {"cache", "uploads"} & set(file.parts)}
        api.finish(erase(api, dataset, "u004"))
        files |= {file for file in stack.files() if not {"cache", "uploads"} & set(file.parts)}
        assert stack.command("backup", tmp_path / "backup").returncode == 0
        syncs = [json.loads(line) for line in (stack.home / "syncs").read_text().splitlines()]

        # Two parts, a run and an export, and then the part and the run that the erasure rewrote.
        assert len(files) == (2 * 4 + 3 + 1) + (4 + 3)
        for file in files:
            output = str(file.parent.relative_to(stack.home / "files"))
            in_time = {path for path, outputs in syncs if output not in outputs.values()}
            assert {str(path) for path in [file, *file.parents[:4]]} <= in_time
        upload = stack.home / "files/datasets" / dataset["id"] / "uploads/items/items.csv"
        in_time = {path for path, outputs in syncs if dataset["id"] not in outputs}
        assert {str(path) for path in [upload, *upload.parents[:5]]} <= in_time
        copies = [tmp_path / "backup", *(tmp_path / "backup/files").rglob("*")]
        assert {str(path) for path in copies} <= {path for path, _ in syncs}

    def test_a_backup_restores_everything_on_the_other_stack_and_back(
        self, live, tmp_path, small_files, exits
    ):
        old, api, dataset, run = live

        def contents():
            lists = ["datasets", "runs", "aliases", "aliases/live/history", "keys", "audit-log"]
            paths = [LIST, f"{path_of(run)}/history", f"{path_of(run)}/predictions"]
            return [api.get(path).text for path in paths + [f"/v1/{name}" for name in lists]]

        api = api.with_scope("admin")
        users = api.read(dataset)["profile"]["users"]
        for kind, gone in ("servers", "u003"), ("embedded", "u005"):
            api.finish(erase(api, dataset, gone))
            users, before, backup = users - 1, contents(), tmp_path / f"for-{kind}"
            assert old.command("backup", backup).returncode == 0
            assert "holds data" in old.command("restore", backup).stderr

            old = exits.enter_context(new_stack(kind, tmp_path / kind))
            assert old.command("restore", backup).returncode == 0
            api.base_url = exits.enter_context(old.running()).url
            assert contents() == before
            rows = small_files["interactions"].read_text()
            version = api.finish(append(api, dataset, interactions=rows))
            assert version["profile"]["users"] == users  # the erasures still hold
            api.train(version, "posterior", **FAIR, **QUICK)
        assert "not empty" in old.command("backup", backup).stderr

    def test_a_backup_is_whole_when_an_erasure_replaces_files_in_mid_copy(self, live, tmp_path):
        (old, api, dataset, run), backup, new = live, tmp_path / "backup", Stack(tmp_path / "new")
        line, pipe = [sys.executable, "-c", PAUSED_BACKUP, backup], subprocess.PIPE
        with subprocess.Popen(line, env=os.environ | old.env, stdin=pipe, stdout=pipe) as copying:
            copying.stdout.readline()
            assert "not empty" in old.command("backup", backup).stderr
            api.finish(erase(api, dataset, "u002"))
            copying.communicate()
        assert copying.returncode == 0
        predictions = api.get(f"{path_of(run)}/predictions").text

        assert new.command("restore", backup).returncode == 0
        with new.api(**NO_WORKER) as service, Api(service.url, service.key) as api:
            assert api.get(LIST).json()["fallback"] == "unknown_user"
            assert api.get(f"{path_of(run)}/predictions").text == predictions

        shutil.rmtree(new.home / "files/runs")
        assert "are missing" in new.command("backup", tmp_path / "second").stderr
        assert not list((tmp_path / "second").iterdir())
        shutil.rmtree(backup / "files/runs")
        assert "not whole" in Stack(tmp_path / "third").command("restore", backup).stderr

    def test_a_backup_and_a_restore_notice_damage(self, live, tmp_path):
        stack, _, _, run = live
        assert stack.command("backup", tmp_path / "first").returncode == 0
        [model] = tmp_path.glob("first/files/runs/*/*/model.safetensors")
        flip_a_bit(model)
        named = f"In {run['id']}, model.safetensors is damaged"
        for refused in (
            Stack(tmp_path / "new").command("restore", tmp_path / "first"),
            Stack(tmp_path / "first").command("backup", tmp_path / "second"),  # taken as a home
        ):
            assert refused.returncode
            assert named in " ".join(refused.stderr.split())


def test_a_backup_notices_damage_to_files_that_have_no_checksum(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "released/0.1.0.zip") as archive:
        archive.extractall(tmp_path)
    stack = Stack(tmp_path / "home")
    assert stack.command("backup", tmp_path / "first").returncode == 0
    model = next(stack.home.glob("files/runs/*/*/model.safetensors"))
    model.write_bytes(model.read_bytes()[:-1])
    next(stack.home.glob("files/datasets/*/*/items.parquet")).unlink()
    refusal = " ".join(stack.command("backup", tmp_path / "second").stderr.split())
    assert "model.safetensors is damaged" in refusal
    assert "are missing" in refusal


def s3_error(code):
    return f"<Error><Key>key</Key><Code>{code}</Code><Message>No.</Message></Error>"


class TestFaultsOfS3:
    @pytest.fixture(scope="class")
    @staticmethod
    def site(tmp_path_factory):
        with S3() as s3, Proxy(s3.port) as proxy:
            env = s3.environment | {"AWS_ENDPOINT_URL": proxy.url, "AWS_MAX_ATTEMPTS": "1"}
            stack = Stack(tmp_path_factory.mktemp("s3"), **env, FAIRREC_MAX_ATTEMPTS="3")
            with stack.running() as service, Api(service.url, service.key) as api:
                yield api, s3, proxy

    def test_an_erasure_fails_while_the_store_keeps_what_it_was_told_to_delete(self, site):
        api, s3, proxy = site
        dataset = api.upload({"interactions": "user_id,item_id\na,x\nb,x\n"})
        kept = f"<DeleteResult>{s3_error('AccessDenied')}</DeleteResult>".encode()
        proxy.fault = lambda request: request.path.endswith("?delete") and (200, kept)
        assert api.wait(erase(api, dataset, "a"))["error"]["code"] == "erasure_incomplete"
        proxy.fault = lambda request: None
        assert api.finish(erase(api, dataset, "a"))["receipt"]["users_found"] == 1
        assert len({file.rpartition("/")[0] for file in s3.files.find("fairrec")}) == 1

    def test_deleting_also_drops_the_parts_that_a_killed_writer_sent(self, site):
        api, s3, _ = site
        dataset = api.upload({"interactions": "user_id,item_id\na,x\nb,x\n"})
        key = f"files/datasets/{dataset['id']}/1/unfinished"
        s3.files.call_s3("create_multipart_upload", Bucket="fairrec", Key=key)
        assert s3.files.list_multipart_uploads("fairrec")
        api.delete(path_of(dataset)).raise_for_status()
        assert not s3.files.list_multipart_uploads("fairrec")

    @pytest.mark.parametrize(("status", "code"), [(500, "InternalError"), (503, "Unavailable")])
    def test_a_fault_of_the_store_is_not_blamed_on_the_file(self, site, status, code):
        api, _, proxy = site
        files, refusal = {"interactions": "user_id,item_id\na,x\n"}, s3_error(code).encode()
        proxy.fault = lambda request: request.command == "PUT" and (status, refusal)
        reply = api.post_dataset(files)
        assert (reply.status_code, reply.json()["code"]) == (503, "storage_unavailable")

        def is_download(request):
            return request.command == "GET" and request.path.endswith(".csv")

        proxy.fault = lambda request: is_download(request) and (status, refusal)
        dataset = api.post_dataset(files).json()
        eventually(lambda: (now := api.read(dataset))["attempt"] > 1 or now["error"], pause=0.02)
        proxy.fault = lambda request: None
        assert api.finish(dataset)["profile"]["users"] == 1
