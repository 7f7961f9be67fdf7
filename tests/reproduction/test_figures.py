from hierattn.files import read_json
from hierattn.reproduction import figures
from hierattn.run import Run


def test_yans_figures_show_the_runs_own_numbers_and_captions(demo, tmp_path, monkeypatch):
    drawn, png = [], figures.png
    monkeypatch.setattr(figures, "png", lambda figure: drawn.append(figure) or png(figure))
    run = Run.open(demo[0])
    figures.write_figures({"hier_pg": run}, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"yan_fig{number}.png" for number in range(5, 9)]

    result = run.result("policy_gradient")
    *_, reward, cider = (list(axes.lines[0].get_ydata()) for axes in drawn[0].axes)
    assert reward == [point["reward"] for point in result["training"]]
    assert cider == [point["cider"] for point in (run.result("mle")["best"], *result["validation"])]
    texts = {" ".join(text.get_text().split()) for text in drawn[-1].texts}
    for label, phase in (("MLE", "mle"), ("Policy gradient", "policy_gradient")):
        assert f"{label}: {read_json(run.phase_file(phase, 'test_captions.json'))[0]['caption']}" in texts
