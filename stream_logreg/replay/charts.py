"""The page's charts, as SVG. They hold no text of a user's: the page names the lines."""

import base64
import io
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter

from stream_logreg.arrays import Floats
from stream_logreg.metrics import scores
from stream_logreg.model.ieee import probabilities
from stream_logreg.model.timeline import mean_of
from stream_logreg.replay.candidate import Candidate
from stream_logreg.replay.ranking import Ranking

# Told apart with any colour vision (Okabe and Ito).
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c6d31"]
_GREY = "#6b7280"
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.edgecolor": _GREY,
    "axes.prop_cycle": cycler(color=COLOURS),
    "grid.color": "#e5e7eb",
    "font.size": 9,
    "svg.hashsalt": "fixed, so that a report is the same every time",
}
_CALIBRATION_GROUPS = 10


class Chart(NamedTuple):
    title: str
    caption: str
    url: str


def charts_of(ranked: list[Candidate], ranking: Ranking) -> tuple[Chart, list[Chart]]:
    """The loss over time, and the smaller charts that the labels allow."""
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        has_both_classes = all(each.scores.histogram().sum(axis=1).all() for each in ranked)
        small = [_roc(ranked), _precision_recall(ranked)] if has_both_classes else []
        if all(each.model.settings.model == "logistic" for each in ranked):
            small.insert(0, _calibration(ranked))
        return _loss_over_time(ranked, ranking), small


def _loss_over_time(ranked: list[Candidate], ranking: Ranking) -> Chart:
    best = ranked[0]
    axes = _axes(10.5, 3.2, "labelled events", ranking.name.replace("_", " "))
    # With few positives in a stretch, its loss would show only whether it happened to hold one.
    rarer = best.scores.summary().positive_rate or 0.0
    points = int(np.clip(best.timeline.count * min(rarer, 1 - rarer) / 20, 10, 80))
    for order, candidate in enumerate(ranked):
        ends, sums = candidate.timeline.stretches(points)
        middles = (ends + np.append(0, ends[:-1])) / 2
        axes.plot(middles, mean_of(ranking.measure, sums), linewidth=1.4, zorder=9 - order / 100)
        if candidate is best:
            axes.plot(middles, mean_of(ranking.baseline, sums), "--", color=_GREY, linewidth=1.2)
    for alarm in best.card.drift_alarms:
        axes.axvline(alarm, color="#b91c1c", linestyle=":", linewidth=1)
    axes.set(xlim=(0, best.timeline.count), ylim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    caption = "Lower is better. Dashed: the base rate. Dotted red: the best model's drift alarms."
    return Chart("Loss over time", caption, _url(axes))


def _calibration(ranked: list[Candidate]) -> Chart:
    axes = _axes(3.4, 3.2, "predicted share of positives", "actual share")
    predicted, top = probabilities(scores.bin_logits()), 0.0
    for candidate in ranked:
        negatives, positives = candidate.scores.histogram()
        weights = negatives + positives
        # Equal parts of the expected positives, so that a rare class fills every group.
        expected = np.cumsum(weights * predicted)
        groups = np.minimum(expected / expected[-1] * _CALIBRATION_GROUPS, _CALIBRATION_GROUPS - 1)
        size, said, seen = (
            np.bincount(groups.astype(int), each)
            for each in (weights, weights * predicted, positives)
        )
        x, y = said[size > 0] / size[size > 0], seen[size > 0] / size[size > 0]
        axes.plot(x, y, ".-", linewidth=1.2)
        top = max(top, x.max(), y.max())
    axes.plot([0, top], [0, top], "--", color=_GREY, linewidth=1)
    return Chart("Calibration", "On the diagonal, a probability means what it says.", _url(axes))


def _roc(ranked: list[Candidate]) -> Chart:
    axes = _axes(3.4, 3.2, "share of negatives flagged", "share of positives flagged")
    for false, true in map(_flagged, ranked):
        axes.plot(np.append(0, false / false[-1]), np.append(0, true / true[-1]), linewidth=1.2)
    axes.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=1)
    return Chart("ROC", "Higher is better. The diagonal is a guess.", _url(axes))


def _precision_recall(ranked: list[Candidate]) -> Chart:
    axes = _axes(3.4, 3.2, "recall", "precision")
    for false, true in map(_flagged, ranked):
        axes.plot(true / true[-1], true / (true + false), linewidth=1.2)
    axes.axhline(
        ranked[0].scores.summary().positive_rate or 0, linestyle="--", color=_GREY, linewidth=1
    )
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    return Chart(
        "Precision and recall", "Higher is better. The dashed line is a guess.", _url(axes)
    )


def _flagged(candidate: Candidate) -> Floats:
    """The negatives and the positives above each threshold, as that falls."""
    histogram = candidate.scores.histogram()[:, ::-1]
    return np.cumsum(histogram[:, histogram.any(axis=0)], axis=1)


def _axes(width: float, height: float, across: str, up: str) -> Axes:
    return Figure((width, height), layout="constrained").add_subplot(xlabel=across, ylabel=up)


def _url(axes: Axes) -> str:
    svg, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
