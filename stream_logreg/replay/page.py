"""`replay --html`: one page with no script, which fetches nothing."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from stream_logreg.printable import printable
from stream_logreg.replay import tables
from stream_logreg.replay.candidate import Candidate
from stream_logreg.replay.charts import COLOURS, charts_of
from stream_logreg.replay.ranking import Ranking
from stream_logreg.replay.report import Report
from stream_logreg.store.explain import strongest_weights

WEIGHTS_SHOWN = 15


def render_page(report: Report, ranking: Ranking, candidates: list[Candidate]) -> str:
    by_name = {candidate.name: candidate for candidate in candidates}
    ranked = [by_name[place["name"]] for place in report["ranking"]]
    details = [*tables.output_tables(report), *tables.slice_tables(report)]
    if ours := next((each for each in ranked if each.is_ours), None):
        weights = strongest_weights(ours.pipeline, WEIGHTS_SHOWN)
        details.append(tables.weights_table(weights, f"Strongest weights of {ours.name}"))

    environment = Environment(
        loader=PackageLoader("stream_logreg.replay", "."),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    # More lines than colours could not be told apart.
    drawn = ranked[: len(COLOURS)]
    loss_chart, small_charts = charts_of(drawn, ranking)
    return environment.get_template("page.html").render(
        report=report,
        counts=tables.counts(report),
        notes=tables.notes(report),
        ranking=tables.ranking_table(report),
        thresholds=tables.threshold_tables(report),
        details=[*details, *tables.input_tables(report)],
        legend=[(each.name, colour) for each, colour in zip(drawn, COLOURS, strict=False)],
        loss_chart=loss_chart,
        small_charts=small_charts,
        cell=tables.cell,
    )
