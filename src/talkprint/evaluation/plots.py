"""Renders the report's figures as SVG."""

import io
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import NormalDist
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from talkprint.degradations import Condition, Noise
from talkprint.evaluation.jobs import FUSED
from talkprint.evaluation.measures import Result
from talkprint.metrics import Roc
from talkprint.metrics.verification import replace_failures_with_rejections

# Okabe and Ito's color-blind-safe palette. Markers distinguish the series in grayscale.
COLORS = "#1a1a1a", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
MARKERS, LINE_STYLES = "os^Dv", ("-", "--", ":", "-.")
MAX_PANEL_COLUMNS = 3
DET_TICKS = 1e-5, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "talkprint",  # makes the output deterministic
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
}
_TREND_METRICS = {
    "Rank-1 accuracy (%)": attrgetter("identification.rank1", "identification.rank1_interval"),
    "EER (%)": attrgetter("eer", "eer_interval"),
}
_DET_LABELS = "False match rate (%)", "False non-match rate (%)"
_DET_CAPTION = (
    "Probit axes. The line is the ROC convex hull, the dot its EER, and the thin steps are the "
    "raw error rates."
)
_INTERVAL_CAPTION = "Bars are 95 % intervals over speakers."

type Groups = Mapping[str, Sequence[Result]]
type ResultKey = Callable[[Result], str]

_get_system, _get_part, _get_condition = map(attrgetter, ("system", "part", "condition.label"))


@dataclass(frozen=True)
class Plot:
    name: str
    section: str
    caption: str
    svg: str


def render_plots(results: Sequence[Result], note: str) -> list[Plot]:
    """Return the report's plots in order. `note` is drawn in each, so that a copy includes it."""
    with mpl.rc_context(STYLE):
        return [
            Plot(name, section, caption, _render_svg(figure, note))
            for name, section, caption, figure in _create_figures(results)
        ]


def _create_figures(results: Sequence[Result]) -> Iterator[tuple[str, str, str, Figure]]:
    """Yield (name, section, caption, figure). A comparison of the systems leads each section."""
    systems = _group_results(results, _get_system)
    trends = [
        (f"by-snr-{number}", "By noise level", f"Probes in {noise}, clean enrollment. ", sweep)
        for number, (noise, sweep) in enumerate(_find_snr_sweeps(results).items(), 1)
    ]
    if any(r.condition.degradations and r.condition.snr is None for r in results):
        trends.append(("by-condition", "By condition", "", list(results)))
    for name, section, prefix, selected in trends:
        by_snr, caption = name != "by-condition", prefix + _INTERVAL_CAPTION
        if len(systems) > 1:
            figure = _plot_trends({"fused": _select_fused(selected)}, _get_system, by_snr=by_snr)
            yield f"systems-{name}", section, f"All systems. {caption}", figure
        rows = _group_results(selected, _get_system)
        yield name, section, caption, _plot_trends(rows, _get_part, by_snr=by_snr)
    if len(systems) > 1:
        panels = _group_results(_select_fused(results), _get_condition)
        figure = _plot_panels(panels, _get_system, _draw_det_curves, _DET_LABELS)
        yield "systems-det", "DET curves", f"All systems, fused. {_DET_CAPTION}", figure
    parts = {
        system: _group_results(group, lambda r: f"{r.system}, {r.part}")
        for system, group in systems.items()
    }
    for system, panels in parts.items():
        figure = _plot_panels(panels, _get_condition, _draw_det_curves, _DET_LABELS)
        yield f"det-{system}", "DET curves", f"{system}. {_DET_CAPTION}", figure
    if (identification := results[0].summary.identification) and len(identification.cmc) > 2:
        for system, panels in parts.items():
            caption = f"{system}: the percentage of probes whose speaker is within each rank."
            labels = "Rank", "Identification rate (%)"
            figure = _plot_panels(panels, _get_condition, _draw_cmc_curves, labels)
            yield f"cmc-{system}", "CMC curves", caption, figure
    for system, group in systems.items():
        panels = _group_results(_select_fused(group), _get_condition)
        caption = f"{system}: fused scores, without failed trials. Each class sums to 100 %."
        labels = "Log-likelihood ratio", "Trials (%)"
        figure = _plot_panels(panels, _get_part, _draw_histograms, labels, row_height_inches=2.3)
        yield f"scores-{system}", "Score distributions", caption, figure


def _find_snr_sweeps(results: Sequence[Result]) -> dict[str, list[Result]]:
    """Group the results that differ only in the SNR of one noise, or in its absence."""
    noisy = [result for result in results if result.condition.snr is not None]
    sweeps = {}
    for description, group in _group_results(noisy, _describe_noise).items():
        steps = group[0].condition.degradations
        noiseless = Condition(tuple(step for step in steps if not isinstance(step, Noise)))
        sweeps[description] = [r for r in results if r.condition.key == noiseless.key] + group
    return sweeps


def _describe_noise(result: Result) -> str:
    return " with ".join(
        f"{'varying ' * step.varying}{step.source.name.replace('noise', 'recorded')} noise"
        if isinstance(step, Noise)
        else step.label
        for step in result.condition.degradations
    )


def _plot_trends(rows: Groups, get_series: ResultKey, *, by_snr: bool) -> Figure:
    """Plot a row for each group: rank-1 accuracy, if computed, and EER against the condition."""
    results = [result for group in rows.values() for result in group]
    metrics = list(_TREND_METRICS.items())[0 if results[0].summary.identification else 1 :]
    conditions = list({r.condition.label: r.condition for r in results}.values())
    positions, tick_labels = _compute_ticks(conditions, by_snr=by_snr)
    figure = Figure((9.6, 0.5 + (2.9 if by_snr else 3.4) * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(metrics), squeeze=False, sharey="col")
    spacing = np.diff(sorted(positions.values())).min(initial=np.ptp([*positions.values()]) or 1)
    names = list(_group_results(results, get_series))
    offset_step = spacing * min(0.04 if by_snr else 0.15, 0.6 / len(names))  # separates the bars
    for row, (title, group) in zip(grid, rows.items(), strict=True):
        for axes, (y_label, get_metric) in zip(row, metrics, strict=True):
            for name, series in _group_results(group, get_series).items():
                index = names.index(name)
                series.sort(key=lambda r: positions[r.condition.label])
                offset = (index - (len(names) - 1) / 2) * offset_step
                x = [positions[result.condition.label] + offset for result in series]
                estimates = (get_metric(result.summary) for result in series)
                y, low, high = 100 * np.array([(rate, *interval) for rate, interval in estimates]).T
                style = _get_line_style(index) | ({} if by_snr else {"linestyle": ""})
                axes.vlines(x, low, high, color=style["color"], alpha=0.45, linewidth=1)
                axes.plot(x, y, label=name, marker=MARKERS[index % len(MARKERS)], **style)
            tick_style: dict[str, Any] = {} if by_snr else {"rotation": 25, "ha": "right"}
            axes.set_xticks(list(positions.values()), tick_labels, **tick_style)
            axes.set(title=title, ylabel=y_label, xlabel="SNR (dB)" if by_snr else "")
    _add_legend(figure)
    return figure


def _compute_ticks(
    conditions: Sequence[Condition], *, by_snr: bool
) -> tuple[dict[str, float], list[str]]:
    """Return x positions by condition label, and tick labels. The SNR decreases to the right."""
    if not by_snr:
        labels = [condition.label for condition in conditions]
        return {label: float(index) for index, label in enumerate(labels)}, labels
    noise_levels = sorted(-c.snr for c in conditions if c.snr is not None)
    step_db = float(np.median(np.diff(noise_levels))) if len(noise_levels) > 1 else 10
    positions = {
        c.label: noise_levels[0] - step_db if c.snr is None else -c.snr for c in conditions
    }
    return positions, ["no noise" if c.snr is None else f"{c.snr:g}" for c in conditions]


def _plot_panels(
    panels: Groups,
    get_series: ResultKey,
    draw_series: Callable[[Axes, Mapping[str, Result]], None],
    axis_labels: tuple[str, str],
    row_height_inches: float = 3,
) -> Figure:
    column_count = min(len(panels), MAX_PANEL_COLUMNS)
    row_count = -(-len(panels) // column_count)
    size = 3.2 * max(column_count, 2), 0.7 + row_height_inches * row_count
    figure, (x_label, y_label) = Figure(size, layout="constrained"), axis_labels
    for index, (title, results) in enumerate(panels.items()):
        first_axes = figure.axes[0] if index else None
        axes = figure.add_subplot(row_count, column_count, index + 1, sharex=first_axes)
        axes.set(title=title, xlabel=x_label, ylabel="" if index % column_count else y_label)
        draw_series(axes, {get_series(result): result for result in results})
    _add_legend(figure)
    return figure


def _draw_det_curves(axes: Axes, series: Mapping[str, Result]) -> None:
    # The lowest nonzero EER is about 1 / trials, so every marker is within the axes.
    min_rate = 0.7 * min(0.001, 1 / max(result.summary.trials for result in series.values()))
    limits = _compute_probit([min_rate, 0.85])
    axes.plot(limits, limits, color="#bbbbbb", linewidth=0.7)
    for index, (name, result) in enumerate(series.items()):
        scores, style, eer = result.scores, _get_line_style(index), result.summary.eer
        roc = Roc.of(replace_failures_with_rejections(scores.values), scores.targets)
        steps, hull = _compute_probit(roc.det()), _compute_probit(_interpolate_hull(roc))
        axes.step(*steps, where="pre", color=style["color"], linewidth=0.6, alpha=0.4)
        axes.plot(*hull, label=name, **style)
        if eer:
            axes.plot(*_compute_probit([eer, eer]), "o", color=style["color"])
    if error_free := [name for name, result in series.items() if not result.summary.eer]:
        text = textwrap.fill(f"No errors, so no curve: {', '.join(error_free)}", 28)
        background = {"facecolor": "white", "edgecolor": "#bbbbbb", "linewidth": 0.5}
        axes.text(0.97, 0.97, text, transform=axes.transAxes, ha="right", va="top", bbox=background)
    ticks = [tick for tick in DET_TICKS if tick > min_rate]
    for axis in axes.xaxis, axes.yaxis:
        axis.set_ticks(_compute_probit(ticks), [f"{100 * tick:g}" for tick in ticks])
    axes.set(xlim=limits, ylim=limits)


def _interpolate_hull(roc: Roc) -> np.ndarray:
    """Return FMR and FNMR (2, N) along the hull's edges, which are curved on probit axes."""
    vertices = np.array(roc.hull)
    edge_count = vertices.shape[1] - 1
    fractions = 1 / (1 + np.exp(-np.sinh(np.linspace(-3.3, 3.3, 61))))  # dense near the vertices
    positions = (np.arange(edge_count)[:, None] + fractions).ravel()
    return np.array([np.interp(positions, np.arange(edge_count + 1), rates) for rates in vertices])


def _compute_probit(rates: Any) -> np.ndarray:
    return np.vectorize(NormalDist().inv_cdf)(np.clip(rates, 1e-9, 1 - 1e-9))


def _draw_cmc_curves(axes: Axes, series: Mapping[str, Result]) -> None:
    for index, (name, result) in enumerate(series.items()):
        if identification := result.summary.identification:
            ranks = np.arange(1, len(identification.cmc) + 1)
            axes.plot(
                ranks, 100 * np.array(identification.cmc), label=name, **_get_line_style(index)
            )
    axes.set_xticks([1, *MaxNLocator(4, integer=True).tick_values(1, ranks[-1])[1:]])
    axes.set(xlim=(1, ranks[-1]), ylim=(-2, 102))


def _draw_histograms(axes: Axes, series: Mapping[str, Result]) -> None:
    scores = series[FUSED].scores
    is_finite = np.isfinite(scores.values)
    edges = np.histogram_bin_edges(scores.values[is_finite], 36)
    classes = ("impostor", ~scores.targets, COLORS[2]), ("genuine", scores.targets, COLORS[1])
    for label, mask, color in classes:
        counts = np.histogram(scores.values[mask & is_finite], edges)[0]
        percentages = 100 * counts / max(int(counts.sum()), 1)
        axes.stairs(percentages, edges, fill=True, alpha=0.6, color=color, label=label)


def _get_line_style(index: int) -> dict[str, Any]:
    cycle, color_index = divmod(index, len(COLORS))
    return {"color": COLORS[color_index], "linestyle": LINE_STYLES[cycle % len(LINE_STYLES)]}


def _add_legend(figure: Figure) -> None:
    handles = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    column_count = min(len(handles), max(2, 70 // (max(map(len, handles)) + 4)))
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=column_count)


def _group_results(results: Sequence[Result], get_key: ResultKey) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(get_key(result), []).append(result)
    return groups


def _select_fused(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.part == FUSED]


def _render_svg(figure: Figure, note: str) -> str:
    if note := "".join(character if character.isprintable() else " " for character in note):
        wrapped = textwrap.fill(note, round(14 * figure.get_figwidth()))
        figure.supxlabel(wrapped, fontsize=8, color="#555555", style="italic")
    figure.savefig(buffer := io.StringIO(), format="svg", metadata={"Date": None})
    return buffer.getvalue()
