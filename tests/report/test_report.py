import re
from html.parser import HTMLParser

import pytest

from fairrec.audit.notes import run_notes
from fairrec.report import render_report, wording
from fairrec.report.statements import statements
from fairrec.results import AuditResult, Gap, RunResult, StratumFigures
from fairrec.spec import AuditSpec, RunSpec

MARKUP = '<img src=x onerror="alert(1)">'
USERS = {"disclosed": 300, "inferred": 697, "not_inferred": 3, "consent_assumed": 97, "left_out": 4}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.words = [], []
        self.feed(html[html.index("<body") :])
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.words.append(data)


def around(value, margin=0.002, **more):
    return {"estimate": value, "low": max(value - margin, 0), "high": value + margin, **more}


def evaluation(gap, rmse, verdict, groups, category):
    shares = {group: around(0.2 + i / 20) for i, group in enumerate(groups)}
    figures = {"mean_score": around(0.57), "rmse": around(rmse), "ndcg": around(0.15)}
    judged = around(gap, disclosed_only=0.0071, worst_case=0.0913)
    finding = {
        "attribute": "gender",
        "criterion": "demographic_parity",
        "tolerance": 0.01,
        "verdict": verdict,
        "gap": judged,
        "ratio": around(0.95),
        "by_group": {group: around(0.5 + i * gap) for i, group in enumerate(groups)},
        "impact_ratios": {"10%": around(0.66), "25%": around(0.77), "50%": around(0.88)},
        "users": USERS,
        "disclosure": "self_selected",
    }
    return {
        "requirements": [finding],
        "rmse": rmse,
        "ndcg": 0.15,
        "verdict": verdict,
        "covers": "scores",
        "dp": judged,
        "exposure": around(
            0.05,
            category=category,
            by_category={category: {"gap": around(0.05), "by_group": shares}},
        ),
        "by_group": dict.fromkeys(groups, figures) | {"rare": {}},
        "strata": {
            "disclosed": {"users": 300, "gap": around(gap), "deviation": {}},
            "inferred": {"users": 697, "gap": around(gap), "deviation": {}},
            "not_inferred": None,
        },
        "assumption": "Disclosure does not depend on the score.",
        "bias_to_change_verdict": 0.0062,
    }


def findings(gap=0.003, verdict="pass", groups=("F", "M"), category="Sales", attribute="gender"):
    spec = RunSpec(
        method="posterior",
        objective="rating",
        attribute=attribute,
        assume_consent=True,
        criterion="demographic_parity",
        tolerance=0.01,
    )
    size = {"users": 150, "interactions": 9000, "positive_share": 0.5}
    tried = {"gap_sd": 0.001, "within_budget": True}
    result = RunResult(
        data={
            "users": 1000,
            "items": 200,
            "interactions": 60_000,
            "groups": dict.fromkeys(groups, size),
            "fingerprint": "c0ffee" * 8,
        },
        users=USERS,
        reconstruction={
            "auc": 0.84,
            "rho": dict.fromkeys(groups, around(0.39)),
            "prior_mismatch": dict.fromkeys(groups, 0.01),
        },
        test=evaluation(gap, 0.408, verdict, groups, category),
        baseline=evaluation(0.031, 0.4, "fail", groups, category),
        popularity={"ndcg": 0.17},
        validation={"metric": "rmse", "baseline": 0.4, "limit": 0.4082, "model": 0.407},
        frontier=[
            {"strength": 0, "rmse": 0.4, "gap": 0.03, **tried},
            {"strength": 9, "rmse": 0.407, "gap": 0.003, "chosen": True, **tried},
        ],
        notes=[f"Little is known of {groups[0]}."],
        versions={"fairrec": "0.1.0"},
        chosen={"strength": 9},
        device="cpu",
    )
    return spec, result


@pytest.fixture(scope="module")
def html():
    return render_report(*findings(), identity={"Run": "r1"})


def page_one(spec, result):
    return Page(render_report(spec, result)).text.partition("Before you rely on it")[0]


def test_the_verdict_comes_first_and_the_evidence_follows(html):
    text = Page(html).text
    in_order = [
        "Pass The model meets the fairness requirement for gender.",
        "304 of 1,004 users stated their gender.",
        "The gap is the highest group's figure less the lowest group's.",
        "The group “F” is worst off, with a mean score of 0.5000 against 0.5030 for “M”.",
        "The gap is 0.0030 (0.0010 to 0.0050), which is within the limit of 0.0100.",
        "Before the correction, the gap was 0.0310",
        "0.66 for the top 10%, 0.77 for the top 25%, 0.88 for the top 50%",
        "is 2.00% worse",
        "What is not covered What is in anyone's list",
        "4 users whose group by gender is too rare",
        "0.0310 0.0290 to 0.0330 0.0030 0.0010 to 0.0050",
        "600 inferred with stated consent, 97 inferred with assumed consent, 3 not inferred",
        "Disclosure does not look random",
        "Sales 20.0 19.8 to 20.2 25.0",
        "0.4000 0.4080 2.00% worse",
        "Signature",
        "Appendix",
        "Disclosure does not depend on the score.",
        "0.0062 or more",
        "F 150 9,000 50.0%",
        "F 0.3900 0.3880 to 0.3920",
        "0.0913",
        "c0ffee" * 8,
        "fairrec 0.1.0",
        '"method": "posterior"',
    ]
    assert re.search(".*".join(map(re.escape, in_order)), text), text


def test_page_one_has_no_jargon():
    assert not re.search("rho|AUC|worst case|RMSE|posterior", page_one(*findings()), re.IGNORECASE)


def test_page_one_defines_its_terms():
    text = page_one(*findings())
    for term in ("An item", "A score", "A row", "A requirement", "The gap", "The correction"):
        assert re.search(rf"{term} (is|compares) ", text), term


@pytest.mark.parametrize(
    ("verdict", "needed", "why"),
    [
        ("pass", None, "passes as it is"),
        ("fail", 0.1, "would cost more accuracy than was allowed"),
        ("fail", None, "no affordable correction helped"),
    ],
)
def test_a_model_that_was_left_as_it_is_has_no_before_and_after(verdict, needed, why):
    spec, result = findings(verdict=verdict)
    result.chosen["strength"] = 0
    result.test.requirements[0].budget_needed = needed
    text = page_one(spec, result)
    assert why in text.partition("What changed")[2]
    assert "Before the correction" not in text


@pytest.mark.parametrize(
    ("verdicts", "words"),
    [
        (["fail", "pass"], "The model meets 1 of the 2 fairness requirements. It fails 1."),
        (["fail", "fail"], "The model fails each of the 2 fairness requirements."),
        (["fail", "inconclusive"], "fails 1 of the 2 fairness requirements. For 1, the data"),
        (["inconclusive"] * 2, "The data cannot tell whether the model meets any of the 2"),
    ],
)
def test_the_headline_does_not_count_an_open_requirement_as_unmet(verdicts, words):
    spec, result = findings(verdict=verdicts[0])
    [finding] = result.test.requirements
    result.test.requirements = [finding.model_copy(update={"verdict": each}) for each in verdicts]
    assert words in wording.headline(spec, result)


def test_no_two_sentences_run_together():
    spec, result = findings()
    result.served = result.test.model_copy()
    prose = re.sub("</?em>", "", render_report(spec, result).partition("<main>")[2])
    assert not re.findall(r"[a-z]+\.[A-Z][a-z]*", prose)


def test_a_tiny_change_in_accuracy_is_not_written_as_zero():
    before = findings()[1].test
    after = before.model_copy(update={"rmse": before.rmse + 1e-7})
    assert wording.change(after, before, "rmse") == "under 0.01% worse"


def test_withheld_figures_say_so(html):
    text = Page(html).text
    assert "rare withheld" in text
    assert "3 withheld withheld" in text
    assert "None" not in text


def test_the_gap_of_users_who_refused_is_an_estimate_unless_it_was_stored_as_zero():
    spec, result = findings(0.009, "inconclusive")
    result.test.strata["not_inferred"] = StratumFigures(users=50, gap=around(0.03), deviation={})
    assert "0.0300 0.0280 to 0.0320" in Page(render_report(spec, result)).text

    result.test.requirements[0].users = result.users.consent_assumed = None
    text = Page(render_report(spec, result)).text
    assert "unknown up to 0.0320" in text
    assert "The estimate may be too low" in text
    assert "Among those who disclosed, the gap is 0.0071." in text
    assert "is within the" not in text
    assert "697 inferred with stated or assumed consent" in text


def test_with_refit_the_verdict_is_the_served_models():
    spec, result = findings()
    result.served = findings(0.02, "fail")[1].test
    text = Page(render_report(spec, result)).text
    assert "Fail The served model does not meet" in text
    assert "The gap is 0.0200 (0.0180 to 0.0220), which is beyond" in text
    assert "Verdict: Fail" in text
    assert "Pass" not in text


@pytest.mark.parametrize("unit", [1e-9, 1e-5, 0.002, 1, 5000, 1e12])
@pytest.mark.parametrize("excess", [1.00001, 1.004, 3])
def test_a_gap_never_looks_like_its_limit(unit, excess):
    spec, result = findings(verdict="fail")
    finding, gap = result.test.requirements[0], unit * excess
    finding.tolerance, finding.gap = unit, Gap(estimate=gap, low=gap, high=gap)
    sentence = statements(spec, result)[0].judgement.replace(",", "")
    shown, limit = map(float, re.findall(r"\d+(?:\.\d+)?", sentence))
    assert shown > limit == pytest.approx(unit)
    assert shown == pytest.approx(gap, rel=0.01)


def test_each_limit_is_judged_on_its_own():
    spec, result = findings(verdict="fail")
    result.test.requirements[0].min_ratio = 0.953
    words = statements(spec, result)[0].judgement
    assert "is within the limit of 0.0100" in words
    assert "The ratio is 0.950 (0.948 to 0.952), which is below the minimum of 0.953." in words


def test_an_unmet_requirement_names_the_budget_that_would_do_once():
    spec, result = findings(0.02, "fail")
    result.test.requirements[0].budget_needed = 0.035
    result.notes = run_notes(spec, result)
    assert "allowed to cost 2% of accuracy. A budget of 3.5% met it" in page_one(spec, result)
    assert "0.035" in " ".join(result.notes)
    assert "0.035" not in " ".join(wording.remarks(result))


def test_more_disclosure_is_advised_only_if_somebody_has_not_disclosed():
    spec, result = findings(0.009, "inconclusive")
    assert "If more users stated" in page_one(spec, result)
    users = result.test.requirements[0].users
    users.inferred = users.not_inferred = 0
    assert "If more users stated" not in page_one(spec, result)


def test_the_page_needs_nothing_else(html):
    tags = Page(html).tags
    assert [tag for tag, _ in tags].count("svg") == 3
    assert not [attrs for _, attrs in tags if "src" in attrs or "style" in attrs]
    assert all(attrs.get("href", "#").startswith("#") for _, attrs in tags)


def test_markup_stays_text():
    names = {"groups": (MARKUP, "$1-$2"), "category": MARKUP, "attribute": MARKUP}
    html = render_report(*findings(**names), identity={"Dataset": f"</title>{MARKUP}"})
    assert "<img" not in html
    assert f"{MARKUP} 150 9,000" in Page(html).text


@pytest.mark.parametrize(
    ("gap", "verdict", "words"),
    [
        (0.03, "fail", "(0.0280 to 0.0320), which is beyond"),
        (0.009, "inconclusive", "(0.0070 to 0.0110), which may or may not be within"),
    ],
)
def test_other_verdicts_quote_the_bounds_that_decide_them(gap, verdict, words):
    assert words in page_one(*findings(gap, verdict))


def test_an_audit_has_no_base_model():
    spec, result = findings()
    text = Page(
        render_report(
            AuditSpec(**spec.model_dump(include=set(AuditSpec.model_fields))),
            AuditResult(**result.model_dump()),
        )
    ).text
    assert "another system's model" in text
    assert "ase model" not in text
