from types import SimpleNamespace

import pytest
from commands import load_config

from hierattn.runs.run import Run
from hierattn.studies import diagnostics, figures


def test_yans_figures_show_the_runs_own_numbers_and_captions(demo, tmp_path, monkeypatch):
    drawn, png = [], figures.png
    monkeypatch.setattr(figures, "png", lambda figure: drawn.append(figure) or png(figure))
    monkeypatch.setattr(figures, "EXAMPLES", 2)
    run = Run.open(demo[0])
    row = {"variant": "hier_pg", "label": "Ours", "last_phase_curves": [diagnostics.last_phase_curve(run)]}
    figures.write_figures({"hier_pg": run}, {"yan7": {"rows": [row]}}, tmp_path)
    expected = [5, "5_validation", 6, "6_2", 7, "7_2", 8]
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"yan_fig{name}.png" for name in expected]

    result = run.result("policy_gradient")
    *_, reward, cider, _, accuracy = (list(axes.lines[0].get_ydata()) for x in drawn[:2] for axes in x.axes)
    judged = (run.result("discriminator")["validation"][-1], *result["validation"])
    assert accuracy == [point["discriminator_accuracy"] for point in judged]
    assert reward == [point["reward"] for point in result["training"]]
    assert cider == [point["cider"] for point in (run.result("mle")["best"], *result["validation"])]
    texts = {" ".join(text.get_text().split()) for text in drawn[-1].texts}
    for label, phase in (("MLE", "mle"), ("Policy gradient", "policy_gradient")):
        assert f"{label}: {run.test_captions(phase)[0]['caption']}" in texts


def adversarial_run(experiment, scores, norm, **logged):
    """Twenty logged points, along which each score rises evenly to its given value."""
    training = [
        {"step": 10 * n, "reward": -1, "gradient_norm": norm * n, "gradient_norm_deviation": norm}
        | logged
        | {f"discriminator_score_{kind}": score * n / 20 for kind, score in scores.items()}
        for n in range(1, 21)
    ]
    best = {"cider": 50, "mean_length": 10}
    result = {"training": training, "validation": [best], "best": best}
    return SimpleNamespace(config=load_config(experiment), result=lambda _: result)


@pytest.mark.slow
@pytest.mark.parametrize(
    "scores", [{"real": 0.7, "generated": 0.5, "mismatched": 0.1}, {"real": 0.6, "generated": 0.4}, {}]
)
def test_dognins_figures_show_whichever_scores_were_logged(tmp_path, monkeypatch, scores):
    drawn, png = [], figures.png
    monkeypatch.setattr(figures, "png", lambda figure: drawn.append(figure) or png(figure))
    runs = {name: adversarial_run(name, scores, norm) for name, norm in (("gan1_scst_coatt", 2), ("gan6_gumbel_st", 3))}
    figures.write_figures(runs, {}, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dognin_fig4.png", "dognin_fig5.png"]

    ends = [{line.get_label(): line.get_ydata()[-1] for line in axes.lines} for f in drawn for axes in f.axes]
    assert ends == [*[pytest.approx(scores)] * 2, {"SCST": 40, "Gumbel ST": 60}, {"SCST": 2, "Gumbel ST": 3}]
    last_tenth = [score * 19.5 / 20 for score in scores.values()]
    assert diagnostics.last_phase(runs["gan6_gumbel_st"])["training_scores"] == pytest.approx(last_tenth)


def test_the_logits_gradient_is_drawn_and_tabled_where_it_was_logged():
    run = adversarial_run("gan6_gumbel_st", {}, 3, logit_gradient_norm=0.5, logit_gradient_norm_deviation=0.25)
    panels = figures._gradient_norms({"Gumbel ST": run}).axes
    assert [axes.lines[0].get_ydata()[-1] for axes in panels] == [60, 3, 0.5, 0.25]
    assert diagnostics.last_phase(run)["logit_gradient_norm"] == pytest.approx([0.5, 0.25])
