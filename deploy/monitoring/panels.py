"""Panels and dashboards in Grafana's schema. No panel can be made without a description and a unit.

Panels query the service's own metrics, so all but the alerts' work without the recording rules.
"""

import itertools
import string
from collections.abc import Mapping, Sequence
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models import heatmap as heatmap_models
from grafana_foundation_sdk.models import units
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from deploy.monitoring.rules import ALERT_PREFIX, LEARNERS
from stream_logreg.metrics.catalogue import CATALOGUE

SELECTOR = 'job=~"$job", model=~"$model"'
FIRING = f'ALERTS{{{SELECTOR}, alertname=~"{ALERT_PREFIX}.+", alertstate="firing"}}'
WIDTH = 24

_SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
_TAG = "stream-logreg"

Panel = stat.Panel | timeseries.Panel | heatmap.Panel
P = TypeVar("P", stat.Panel, timeseries.Panel, heatmap.Panel)
# A colour, and then each value from which another holds.
Colours = tuple[str, Mapping[float, str]]


def tile(
    title: str, description: str, unit: str, query: str, colours: Colours, absent: str
) -> stat.Panel:
    """One figure, as it is now. `absent` says what it means to have none."""
    first, later = colours
    # Grafana gives the base colour to a missing value, which must not look healthy.
    steps = [(None, "text"), (-1, first), *later.items()]
    thresholds = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    return (
        _described(stat.Panel(), title, description, unit)
        .height(4)
        .with_target(_target("A", query).instant())
        .thresholds(thresholds.steps([models.Threshold(*step) for step in steps]))
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.THRESHOLDS))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(styles.BigValueGraphMode.NONE)
        .no_value(absent)
    )


def alerts_tile() -> stat.Panel:
    return tile(
        "Alerts firing",
        "For the chosen models. The service health dashboard shows which, and docs/runbook.md what"
        " to do about each.",
        units.Number,
        f"count({FIRING}) or 0 * group({LEARNERS}{{{SELECTOR}}})",
        ("green", {1: "red"}),
        "No rules, or no model",
    )


def graph(
    title: str, description: str, unit: str, lines: Mapping[str, str], absent: str = "No data"
) -> timeseries.Panel:
    """`lines` are queries by their legends."""
    targets = [
        _target(letter, query).range().legend_format(legend)
        for letter, (legend, query) in zip(string.ascii_uppercase, lines.items(), strict=False)
    ]
    legend = common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM)
    return (
        _described(timeseries.Panel(), title, description, unit)
        .targets([*targets])
        .legend(legend.display_mode(styles.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
        .show_points(styles.VisibilityMode.AUTO)
        .no_value(absent)
    )


def spread(title: str, description: str, unit: str, buckets: str) -> heatmap.Panel:
    target = _target("A", buckets).range().format(PromQueryFormat.HEATMAP).legend_format("{{le}}")
    colours = heatmap.HeatmapColorOptions().mode(heatmap_models.HeatmapColorMode.SCHEME)
    return (
        _described(heatmap.Panel(), title, description, unit)
        .with_target(target)
        .calculate(False)
        .color(colours.scheme("Blues").exponent(0.5).steps(64))
    )


def board(
    uid: str,
    title: str,
    rows: Mapping[str, Sequence[Panel]],
    *variables: dashboard.CustomVariable,
    annotations: Sequence[dashboard.AnnotationQuery] = (),
) -> str:
    """The dashboard's JSON. The first row is one line of tiles; the others have three to a line."""
    link = dashboard.DashboardLink("Dashboards").type(models.DashboardLinkType.DASHBOARDS)
    link.build().placement = None  # the SDK's default hides it in a menu
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    built = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags([_TAG])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(link.tags([_TAG]).include_vars(True).keep_time(True))
        .variables([source, _choice("job", ""), _choice("model", '{job=~"$job"}'), *variables])
        .annotations(list(annotations))
    )
    ids = itertools.count(1)
    for number, (heading, panels) in enumerate(rows.items()):
        built.with_row(dashboard.Row(heading).id(next(ids)))
        across = min(len(panels), 3) if number else len(panels)
        for panel in panels:
            built.with_panel(panel.id(next(ids)).span(WIDTH // across))
    return JSONEncoder(sort_keys=True, indent=2).encode(built.build()) + "\n"


class _PrometheusMarks(models.AnnotationQuery):
    """Prometheus's own options stand beside the common ones, which alone the SDK knows."""

    options: Mapping[str, object]

    def to_json(self) -> dict[str, object]:
        return super().to_json() | dict(self.options)


def marks(name: str, colour: str, moments_s: str, title: str) -> dashboard.AnnotationQuery:
    """A line across every graph, at each moment that the query has as a value."""
    model = _PrometheusMarks(name=name, datasource=_SOURCE, enable=True, icon_color=colour)
    model.options = {"expr": f"1000 * {moments_s}", "useValueForTime": True, "titleFormat": title}
    model.placement = None  # the SDK's default hides its toggle in a menu
    builder = dashboard.AnnotationQuery()
    builder._internal = model
    return builder


def durations(name: str, description: str, values: Sequence[str]) -> dashboard.CustomVariable:
    """The first is the default."""
    options = [models.VariableOption(each == values[0], each, each) for each in values]
    variable = dashboard.CustomVariable(name).label(name.capitalize()).description(description)
    return variable.values(",".join(values)).options(options).current(options[0])


def _choice(label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(_SOURCE)
        .query(f"label_values({CATALOGUE['build_info'].exposed_name}{selector}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        # Not the listed values: a model that died before the time range began is not among them.
        .all_value(".+")
        .current(models.VariableOption(True, "All", "$__all"))
    )


def _described(panel: P, title: str, description: str, unit: str) -> P:
    return panel.title(title).description(description).unit(unit).datasource(_SOURCE).height(8)


def _target(letter: str, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(letter).datasource(_SOURCE).expr(query)
