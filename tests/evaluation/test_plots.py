import numpy as np
import pytest
from matplotlib.figure import Figure

from talkprint.corpus import Scores
from talkprint.degradations import parse_condition
from talkprint.evaluation import Result, plots, tables
from talkprint.metrics import summarise


def simulate_result(system, condition, separation):
    names = [f"p{index}" for index in range(12)]
    values = np.random.default_rng(0).normal(size=(12, 12)) + separation * np.eye(12)
    scores = Scores.from_matrix(values, probes=names, probe_speakers=names, models=names)
    return Result(system, parse_condition(condition), "fused", scores, summarise(scores), {}, [])


@pytest.mark.parametrize("separation", [0.5, 2, 2.5])
def test_eer_marker_lies_on_its_det_curve(separation):
    axes = Figure().subplots()
    plots._draw_det_curves(axes, {"clean": simulate_result("a", "clean", separation)})
    [curve] = (line for line in axes.lines if line.get_label() == "clean")
    [[x, y]] = next(line for line in axes.lines if line.get_marker() == "o").get_xydata()
    curve_x, curve_y = curve.get_data()
    assert np.interp(0, curve_y - curve_x, curve_x) == pytest.approx(x, abs=0.01)
    assert axes.get_xlim()[0] < x == y
    assert not axes.texts


def test_systems_are_overlaid_and_an_empty_det_curve_is_explained():
    results = [
        simulate_result(system, condition, separation)
        for system, separation in (("perfect", 50), ("weak", 1))
        for condition in ("clean", "white@0")
    ]
    svgs = {plot.name: plot.svg for plot in plots.render_plots(results, "")}
    for name in "systems-by-snr-1", "systems-det":
        assert ">perfect<" in svgs[name] and ">weak<" in svgs[name]
    assert "No errors" in svgs["det-perfect"]
    assert "No errors" not in svgs["det-weak"]


def test_overview_has_one_value_in_each_labeled_column():
    [row] = tables.build_overview_table([simulate_result("a", "clean", 50)]).rows
    assert row == {"System": "a", "Part": "fused", "clean: errors": "0", "clean: EER %": "0.0"}
