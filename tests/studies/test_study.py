"""Planning a study, and making its tables from the runs' scores."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
from commands import REPOSITORY, here, refusal
from invented_studies import NOISE, invent_scores, plan_of

from hierattn import UserError
from hierattn.studies import score_files
from hierattn.studies.definition import Claim
from hierattn.studies.outputs import write_outputs
from hierattn.studies.plan import prerequisites
from hierattn.studies.running import carry_out
from hierattn.studies.summary import paired_test, verdict_of

STUDY = {
    "variants": {"baseline": "hier_mle", "mine": {"experiment": "hier_mle", "set": {"model.units": 64}}},
    "grid": {"phases.mle.learning_rate": [1e-3, 3e-3]},
    "seeds": 3,
    "claims": [{"text": "Mine is better", "higher": "mine", "lower": "baseline"}],
}
AWKWARD = ["50% & more_$#{}~^\\ <b>|", "[τ = 0.5]*", "=1+1 é", "_first"]


def invent_all(plan):
    """On validation the baseline prefers the low rate and mine the high one. On test it is the other way round."""
    for run in plan.runs:
        is_mine, is_high = run.config.model.units == 64, run.config.phases["mle"].learning_rate > 2e-3
        is_preferred = is_mine == is_high
        invent_scores(run, 40 + 5 * is_preferred, 50 + 10 * is_mine + run.config.seed + 30 * (not is_preferred))


def test_a_count_of_seeds_takes_the_first_that_the_study_lists(tmp_path):
    variants = {"all": "hier_mle", "one": {"experiment": "hier_pg", "seeds": 1}}
    plan = plan_of(tmp_path, {"variants": variants, "seeds": [7, 2]})
    assert [run.name for run in plan.runs] == ["all-seed7", "one-seed7", "all-seed2"]
    assert {variant: run.config.seed for variant, run in plan.first_runs.items()} == {"all": 7, "one": 7}
    (study,) = plan.studies.values()
    assert [study.seeds_for(asked) for asked in (None, 1, 3, [5])] == [[7, 2], [7], 3, [5]]


def test_validation_chooses_in_the_grid_and_only_then_is_test_reported(tmp_path):
    plan = plan_of(tmp_path, STUDY)
    assert len(plan.runs) == 12 and not any(run.config.evaluation.test for run in plan.runs)
    invent_all(plan)
    results = write_outputs(plan)
    assert "| baseline | 3 | 51.0 ± 1.0 [" in repr(results) and "| mine | 3 | 61.0 ± 1.0 [" in repr(results)
    assert results.claims[0]["verdict"] == "holds" and results.claims[0]["difference"][0] == pytest.approx(10)
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 12 and all(bool(row["cider"]) == (row["chosen"] == "True") for row in rows)
    assert r"mine & 3 & 61.0 $\pm$ 1.0 \\" in (tmp_path / "tables.tex").read_text()
    assert (tmp_path / "curves.pdf").read_bytes().startswith(b"%PDF") and (tmp_path / "curves.png").exists()
    plan.runs[-1].scores_file.unlink()
    unfinished = write_outputs(plan, with_curves=False)
    assert "| mine | not run |" in repr(unfinished) and unfinished.claims[0]["verdict"] == "not run"


def test_files_of_scores_from_other_computers_make_the_table_without_their_runs(tmp_path, monkeypatch):
    study = STUDY | {"grid": {}}
    there = plan_of(tmp_path / "there", study, ["runtime.precision=auto", "runtime.xla=true"])
    invent_all(there)
    shutil.copytree(tmp_path / "there/scores", tmp_path / "here/scores")
    monkeypatch.setenv("HIERATTN_PRECISION", "bfloat16")
    plan = plan_of(tmp_path / "here", study, ["runtime.precision=auto"])
    assert repr(carry_out(plan)) == repr(write_outputs(there)) and not (tmp_path / "here/runs").exists()
    invent_scores(plan.runs[0], 1, 1, images="others")
    with pytest.raises(UserError, match="scored on different images"):
        write_outputs(plan)


def test_a_stored_file_of_scores_still_opens(tmp_path):
    (run,) = plan_of(tmp_path, {"variants": {"a": "hier_mle"}}).runs
    run.scores_file = REPOSITORY / "tests/studies/scores_v1.json"
    assert len(score_files.read_scores(run)["scores"]["test"]["standard/cider"]) == 1001


def test_a_table_that_a_person_has_edited_is_not_overwritten(tmp_path):
    invent_all(plan := plan_of(tmp_path, STUDY | {"grid": {}}))
    write_outputs(plan, with_curves=False)
    edited = (tmp_path / "tables.tex").read_text().replace("mine", "Ours")
    (tmp_path / "tables.tex").write_text(edited)
    with pytest.raises(UserError, match="tables.tex exists, and is not an unchanged result"):
        carry_out(plan)
    assert (tmp_path / "tables.tex").read_text() == edited


def awkward_tables(folder):
    variants = {name: {"experiment": "hier_mle", "set": {"model.units": 60 + n}} for n, name in enumerate(AWKWARD)}
    claims = [{"text": "-1 < x_1", "higher": AWKWARD[0], "lower": AWKWARD[1]}]
    invent_all(plan := plan_of(folder, STUDY | {"title": AWKWARD[0], "variants": variants, "claims": claims}))
    assert all(run.folder.parent == folder / "runs" for run in plan.runs)
    return write_outputs(plan)


def test_names_stay_text_in_every_output(tmp_path):
    results = awkward_tables(tmp_path)
    assert "<b>" not in results._repr_html_() and r"\<b>\|" in (tmp_path / "tables.md").read_text("utf-8")
    assert "'=1+1 é" in (tmp_path / "results.csv").read_text("utf-8-sig")


@pytest.mark.exhaustive
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs texlive-latex-recommended")
def test_the_latex_compiles(tmp_path):
    awkward_tables(tmp_path)
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{tables}"
    (tmp_path / "paper.tex").write_text(paper + r"\includegraphics[width=\linewidth]{curves.pdf}\end{document}")
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"], cwd=tmp_path, check=True)
    assert (tmp_path / "paper.pdf").stat().st_size > 10_000


def test_runs_wait_for_the_phases_that_they_share_and_a_grid_skips_variants_without_its_phase(tmp_path):
    study = {"variants": {"mle": "hier_mle", "pg": "hier_pg"}, "seeds": [0, 7]}
    plan = plan_of(tmp_path, study | {"grid": {"phases": {"policy_gradient": {"rollouts": [2, 3]}}}})
    names = {run.key: run.name for run in plan.runs}
    needs = {names[key]: sorted(names[x] for x in keys) for key, keys in prerequisites(plan.runs).items()}
    assert len(needs) == 6 and needs["mle-seed7"] == []
    assert needs["pg-rollouts=3-seed7"] == ["mle-seed7", "pg-rollouts=2-seed7"]


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [([3], "holds"), ([-3], "reversed"), ([0.5], "undecided"), ([], "not run"),
     ([9, 8, 10], "holds"), ([3, 9, 20], "undecided")],
)  # fmt: skip
def test_verdicts_use_paired_differences_and_count_the_seeds(gains, verdict):
    shared = 50 * np.roll(NOISE, 7) * (np.arange(1001) > 0)
    results = {
        "a": {seed: {"standard/cider": shared + NOISE + gain + 100 * seed} for seed, gain in enumerate(gains)},
        "b": {seed: {"standard/cider": shared + 100 * seed} for seed in range(3)},
    }
    assert paired_test(Claim("", "a", "b"), results)["verdict"] == verdict


@pytest.mark.parametrize(
    ("low", "high", "published", "verdict"),
    [(0.1, 0.9, 3.4, "holds"), (-0.9, -0.1, 0.4, "reversed"), (-1, 3, 3.4, "smaller than published"),
     (-1, 1, 3.4, "smaller than published"), (-1, 3.5, 3.4, "undecided"), (-1, 1.5, 1.1, "undecided"),
     (-1.5, 1.9, 0.4, "no practical difference"), (-1.5, 0.3, 0.4, "no practical difference"),
     (-2.5, 0.3, 0.4, "smaller than published"), (-1.5, 1.5, -0.7, "no practical difference"),
     (-2, 2, None, "no practical difference"), (-2.1, 1, None, "undecided")],
)  # fmt: skip
def test_an_interval_is_set_against_zero_and_then_the_published_effect(low, high, published, verdict):
    assert verdict_of(low, high, published) == verdict


def test_the_published_effect_comes_from_the_rows_and_two_points_mean_nothing_for_a_norm(tmp_path):
    variants = {
        "baseline": {"experiment": "hier_mle", "published": [None, 84.7]},
        "mine": STUDY["variants"]["mine"] | {"published": [27.2, 88.1]},
    }
    plan = plan_of(tmp_path, STUDY | {"grid": {}, "variants": variants, "metrics": ["bleu_4", "cider"]})
    for run in plan.runs:
        invent_scores(run, 40, 50 + 0.3 * run.config.seed * (run.config.model.units == 64))
    assert "| Mine is better | CIDEr | 3 | +3.4 | +0.3 [-0.4, +1.0] | smaller than published |" in repr(
        write_outputs(plan, with_curves=False)
    )
    norms = {name: {0: {"standard/gradient_norm": 0.1 * x}} for name, x in (("a", NOISE), ("b", -NOISE))}
    assert paired_test(Claim("", "a", "b", "gradient_norm"), norms)["verdict"] == "undecided"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("variants: {a: hier_mle, b: {experiment: hier_mle, set: {seed: 0}}}", "a and b are the same experiment"),
        ("variants: {a: hier_mle, b: {experiment: hier_mle, set: {discriminator.units: 3}}}", "the same experiment"),
        ("variants: {a: hier_mel}", "there is no experiment hier_mel; did you mean hier_mle"),
        ("variants: {a: {experimnt: hier_mle}}", "did you mean variants.a.experiment"),
        ("variants: {a: hier_mle}\nseed: 3", "did you mean seeds"),
        ("variants: {a: hier_mle}\nseeds: [1, 1]", "different numbers"),
        ("variants: {a: hier_mle}\ngrid: {model.unit: [1]}", "did you mean model.units"),
        ("variants: {a: hier_mle}\ngrid: {model.units: 8}", "must be a list"),
        ("variants: {a: hier_mle}\ngrid: {seed: [1, 2]}", "luckiest seed"),
        ("variants: {a: hier_mle}\nmetrics: [cidre]", "did you mean cider"),
        ("variants: {a: hier_mle}\nclaims: [{text: x, higher: a, lower: b}]", "names b, which is no variant"),
        ("variants: {a: hier_mle}\nclaims: [{text: x, higher: a}]", "claims.0.lower is missing"),
        (f"variants: {{a: hier_mle}}\nseeds: 100\ngrid: {{model.units: {list(range(1, 30))}}}", "limit of 2,000 runs"),
        ("extends: hier_mle", "is not a study"),
    ],
)  # fmt: skip
def test_a_slip_is_named_before_any_work(text, message, tmp_path, capsys):
    (tmp_path / "study.yaml").write_text(text)
    assert message in refusal(capsys, "study", tmp_path / "study.yaml", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_example_is_planned(tmp_path, capsys):
    command = ["study", REPOSITORY / "examples/study.yaml", "--out", tmp_path, "--set", "data.scenes=60", "--dry-run"]
    assert here(*command, "--only", "mine*seed2") == 0
    assert capsys.readouterr().out.count("seed2") == 2
