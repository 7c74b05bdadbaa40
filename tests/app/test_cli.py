"""The command line against a real service."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import typer

from fairrec.data.sample import write_sample
from fairrec_app.cli import main
from fairrec_app.cli.address import announce, announced_url
from fairrec_app.cli.requirements import parse_requirement
from fairrec_app.cli.terminal import text
from fairrec_app.launch import free_port
from fairrec_app.processes import spawn, stop
from tests.servers import eventually
from tests.service import NO_WORKER, TEST_ENV

pytestmark = pytest.mark.one_stack

FAIR = ["--attribute", "gender", "--assume-consent"]
HOSTILE = "[red]x[/blue] :smile: \x1b]0;title\x07\u202e"


@pytest.fixture
def fairrec(service, monkeypatch, capsys, tmp_path):
    """Runs a command in this process, and checks its exit code."""
    monkeypatch.setenv("FAIRREC_URL", service.url)
    monkeypatch.setenv("FAIRREC_KEY", service.key)
    monkeypatch.chdir(tmp_path)

    def call(*arguments, code=0):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert ended.value.code == code, err
        return json.loads(out) if "--json" in arguments else SimpleNamespace(out=out, err=err)

    return call


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    files = write_sample(tmp_path_factory.mktemp("small"), users=400, items=100)
    items = pd.read_csv(files["items"])
    items.assign(title=HOSTILE).to_csv(files["items"], index=False)
    return [files["interactions"], "--users", files["users"], "--items", files["items"]]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "fairrec_app.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "pandas", "numpy", "pyarrow", "sqlalchemy", "fastapi"}


def test_the_demo_needs_no_service_and_serve_then_shows_its_runs(tmp_path):
    env = os.environ | TEST_ENV | {"FAIRREC_HOME": str(tmp_path)}

    def fairrec(*arguments):
        command = [sys.executable, "-m", "fairrec_app.cli", *arguments]
        return subprocess.run(
            command, env=env, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    shown = fairrec("demo")
    assert all(words in shown for words in ("rho, F", "rho, M", "For u0001"))

    env |= NO_WORKER
    server = spawn("fairrec_app.cli", "serve", "--port", 0, env=env, stderr=subprocess.DEVNULL)
    try:
        eventually(lambda: announced_url(tmp_path))
        log = (tmp_path / "service.log").read_text()
        runs = json.loads(fairrec("runs", "list", "--json"))
        assert (tmp_path / "service.log").read_text() == log, "a second service was started"
    finally:
        stop(server)
    [result] = [run["result"] for run in runs]
    before, after = (result[name]["exposure"]["true"] for name in ("baseline", "served"))
    assert f"{100 * before:.1f} points {100 * after:.1f} points" in " ".join(shown.split())
    assert after < before / 2
    assert announced_url(tmp_path) is None


def test_the_demo_of_ratings_compares_the_methods(fairrec, monkeypatch):
    monkeypatch.setattr("fairrec_app.cli.demo.METHODS", ["mf", "posterior"])
    shown = fairrec("demo", "--ratings").out
    rows = {line.split()[0]: line.split()[1] for line in shown.splitlines() if " to 0." in line}
    assert float(rows["posterior"]) < float(rows["mf"]) / 2


def test_an_address_counts_only_while_its_service_lives(tmp_path):
    with announce(tmp_path, "0.0.0.0", 8123), announce(tmp_path, "::1", 8124):
        assert announced_url(tmp_path) == "http://127.0.0.1:8123"
    assert announced_url(tmp_path) is None


def test_from_files_to_a_report_a_served_model_and_an_erasure(fairrec, small):
    trained = fairrec("train", *small, *FAIR, "--name", HOSTILE, "--report", "report.html")
    assert "<html" in Path("report.html").read_text()
    (run,) = fairrec("runs", "list", "--limit", 1, "--json")
    assert run["spec"]["method"] == "posterior"
    assert f"{run['result']['test']['dp']['estimate']:.4f}" in trained.out
    assert run["result"]["test"]["verdict"] in trained.out

    fairrec("aliases", "promote", "cli", run["id"], "--reason", HOSTILE)
    (top,) = fairrec("recommend", "cli", "u001", "-k", 3, "--json")
    best = top["items"][0]
    (scored,) = fairrec("score", "cli", "u001", best["item_id"], "--json")
    assert scored["score"] == pytest.approx(best["score"])
    for arguments in (
        ["recommend", "cli", "u001"],
        ["runs", "list"],
        ["runs", "show", run["id"]],
        ["datasets", "show", run["dataset_id"]],
        ["aliases", "list"],
        ["aliases", "history", "cli"],
    ):
        assert r"[red]x[/blue] :smile: \x1b]0;title\x07\u202e" in fairrec(*arguments).out

    fairrec("exports", "create", "cli", "-k", 3, "-o", "lists.csv")
    lists = pd.read_csv("lists.csv").query("user_id == 'u001'")
    assert lists["item_id"].tolist() == [item["item_id"] for item in top["items"]]

    Path("gone.txt").write_text(f"\ufeff{best['item_id']}\r\n")
    assert fairrec("aliases", "unavailable", "cli", "--replace", "gone.txt").out.split() == [
        best["item_id"]
    ]

    fairrec("erasures", "create", "u001", "--yes", code=2)
    person = ["u001", "--dataset", run["dataset_id"]]
    assert "Users found" in fairrec("erasures", "create", *person, "--yes").out
    assert fairrec("erasures", "lift", *person, "--json") == {"tombstones": 1}
    assert fairrec("recommend", "cli", "u001", "--json")[0]["fallback"] == "unknown_user"
    fairrec("aliases", "delete", "cli", "--yes")
    fairrec("runs", "delete", run["id"], "--yes")
    fairrec("runs", "show", run["id"], code=2)


def test_train_explains_consent_and_leaves_no_dataset_behind(fairrec, small):
    before = fairrec("datasets", "list", "--json")
    refused = fairrec("train", *small, "--attribute", "gender", code=2)
    assert "--no-assume-consent" in refused.err
    assert fairrec("datasets", "list", "--json")[0]["id"] == before[0]["id"]


def test_an_audit_of_a_runs_predictions_can_gate_a_pipeline(fairrec, run):
    fairrec("runs", "predictions", run["id"], "-o", "scores.parquet")
    scores = pd.read_parquet("scores.parquet").rename(columns={"score": "p"})
    scores.to_parquet("scores.parquet")
    audit = ["audits", "create", run["dataset_id"], "scores.parquet", *FAIR, "--require-pass"]
    audit += ["--read", "rename.p=score"]
    assert "pass: " in fairrec(*audit, "--tolerance", 0.5).out
    strict = fairrec(*audit, "--tolerance", 1e-6, "--json", code=5)
    assert "<html" in Path(fairrec("audits", "report", strict["id"]).out.strip()).read_text()
    assert "no bias-audit table" in fairrec("audits", "bias-table", strict["id"], code=2).err


def test_requirements_from_options_give_findings_and_the_bias_table(fairrec, api, run):
    fairrec("runs", "predictions", run["id"], "-o", "scores.csv")
    audit = ["audits", "create", run["dataset_id"], "scores.csv", "--assume-consent"]
    audit += ["--require", "attribute=gender,criterion=selection_rate,min_ratio=0.1"]
    audit += ["--require", "attribute=age, bins=35, tolerance=1e-9"]
    assert "--attribute inside each" in fairrec(*audit, "--attribute", "age", code=2).err
    shown = fairrec(*audit).out
    assert "meets 1 of the 2 fairness requirements" in shown
    assert "pass: Selection rate by gender" in shown
    assert ": Demographic parity by age" in shown

    (job,) = fairrec("audits", "list", "--limit", 1, "--json")
    saved = Path(fairrec("audits", "bias-table", job["id"]).out.strip())
    assert saved.read_bytes() == api.get(f"/v1/audits/{job['id']}/bias-table").content
    women = job["result"]["test"]["requirements"][0]["bias_table"]["by_group"]["F"]
    assert pd.read_csv(saved).set_index("group").selected["F"] == women["selected"]
    assert f"{women['selected']:,}" in shown
    assert api.get(f"/v1/runs/{run['id']}/bias-table").text.count("\n") == 1


def test_a_requirement_repeats_a_name_for_a_list_and_keeps_names_as_text():
    text = 'attribute=2020,attribute=age,bins.age=30,bins.age=50,"merge.a, b=1",merge.c=>=5'
    assert parse_requirement(f"{text},population_shares.50+=0.3") == {
        "attribute": ["2020", "age"],
        "bins": {"age": [30, 50]},
        "merge": {"a, b": ["1"], "c": [">=5"]},
        "population_shares": {"50+": 0.3},
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("attribute=age,bins=30,50", "repeat the name"),
        ("attribute=a,criterion=quality,criterion=exposure", "has a value already"),
        ("attribute=age,bins=30,bins.age=50", "has a value already"),
        ("attribute=age,bins.age=50,bins=30", "has a value already"),
        ("attribute=a,tolerence=1", "no such setting"),
        ("attribute=a,min_ratio=80", "min_ratio: .* less than or equal to 1"),
    ],
)
def test_a_requirement_that_is_unclear_is_refused(text, cause):
    with pytest.raises(typer.BadParameter, match=cause):
        parse_requirement(text)


def test_an_experiment_takes_its_grid_and_settings_from_options(fairrec, small):
    dataset = fairrec("datasets", "create", *small, "--json")
    grid = ["--grid", "method=mf,posterior", "--grid", "seed=3", "--set", "model.factors=4"]
    shown = fairrec("experiments", "create", dataset["id"], *FAIR, *grid).out
    (experiment,) = fairrec("experiments", "list", "--limit", 1, "--json")
    assert all(f"{row['dp']['mean']:.4f}" in shown for row in experiment["result"]["rows"])
    spec = fairrec("runs", "show", experiment["cells"][0]["run_id"], "--json")["spec"]
    assert (spec["method"], spec["seed"], spec["model"]["factors"]) == ("mf", 3, 4)
    fairrec("experiments", "results", experiment["id"], "-o", "rows.csv")
    assert pd.read_csv("rows.csv")["method"].tolist() == ["mf", "posterior"]
    assert (
        "<svg"
        in Path(fairrec("experiments", "plot", experiment["id"], "--json")["file"]).read_text()
    )


def test_a_key_works_within_its_scope_until_it_is_revoked(fairrec, service, monkeypatch):
    secret = fairrec("keys", "create", "reader", "--scope", "train").out.strip()
    key = fairrec("keys", "list", "--json")[0]
    monkeypatch.setenv("FAIRREC_KEY", secret)
    fairrec("runs", "list")
    fairrec("keys", "list", code=4)
    monkeypatch.setenv("FAIRREC_KEY", service.key)
    fairrec("keys", "revoke", key["id"])
    monkeypatch.setenv("FAIRREC_KEY", secret)
    fairrec("runs", "list", code=4)


def test_exit_codes_tell_a_failed_job_from_a_bad_request_and_a_missing_service(fairrec, run):
    Path("bad.csv").write_text("user_id,item_id,rating\na,b,4\na,c,five\n")
    assert "line 3" in fairrec("datasets", "create", "bad.csv", code=1).err
    Path("bare.csv").write_text("a,F,25\nb,M,30\n")
    assert (
        "--user-columns"
        in fairrec("datasets", "create", "bad.csv", "--users", "bare.csv", code=1).err
    )
    assert "`--attribute`" in fairrec("train", "bad.csv", code=2).err
    assert "`sed`" in fairrec("train", "bad.csv", *FAIR, "--set", "sed=1", code=2).err
    assert "nowhere" in fairrec("runs", "report", run["id"], "-o", "nowhere/r.html", code=2).err
    fairrec("runs", "list", "--url", f"http://127.0.0.1:{free_port()}", code=3)


def test_sample_never_overwrites(fairrec):
    Path("users.csv").write_text("mine")
    fairrec("sample", ".", code=2)
    assert [file.read_text() for file in Path().iterdir()] == ["mine"]


def test_no_control_character_reaches_the_terminal():
    assert text("".join(map(chr, range(0xA0)))).plain.isprintable()
    assert text("Amélie 东京").plain == "Amélie 东京"
