"""A report's tables and notes, as text. The terminal and the page show the same ones."""

import math
from typing import Any, NamedTuple

from numpy import format_float_positional

from stream_logreg.metrics.scores import LOSS_NAMES
from stream_logreg.replay.ranking import has_rare_class
from stream_logreg.replay.report import Report

_READINGS_SHOWN = 3  # under a field's sum
_SCORES = {
    "normalized_entropy": "NE",
    "auc": "AUC",
    "average_precision": "average precision",
    "calibration": "calibration",
}


class Figure(NamedTuple):
    """A number that is spelled already."""

    text: str

    def __str__(self) -> str:
        return self.text


class ReportTable(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[Any]]

    def holds_text(self, column: int) -> bool:
        return any(isinstance(row[column], str) for row in self.rows)


def cell(value: object) -> str:
    """
    >>> [cell(value) for value in (None, 12345, 0.123456, 0.00001234, "text")]
    ['-', '12,345', '0.1235', '1.234e-05', 'text']
    """
    match value:
        case None:
            return "-"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:#.4g}"
    return str(value)


def ranking_table(report: Report) -> ReportTable:
    models = {model["name"]: model for model in report["models"]}
    measure, places = report["ranked_by"], report["ranking"]
    rate = report["models"][0]["positive_rate"]
    shown = _SCORES if has_rare_class(rate) else _SCORES | {"accuracy": "accuracy"}
    rows = [
        [
            place["name"],
            place["value"],
            _interval(place["from_best"]),
            *(models[place["name"]][score] for score in shown),
        ]
        for place in places
    ]
    gain = places[0]["from_base_rate"]
    low, high = (None, None) if gain["low"] is None else (-gain["high"], -gain["low"])
    behind = _interval(gain | {"mean": -gain["mean"], "low": low, "high": high})
    # Flagging at random has the precision of the positives' share, whatever the recall.
    guess = [rate if score == "average_precision" else None for score in shown]
    rows.append(["(base rate)", places[0]["value"] - gain["mean"], behind, *guess])
    headers = ["model", _words(measure), "behind the best (95%)", *shown.values()]
    return ReportTable("Ranking", headers, rows)


def threshold_tables(report: Report) -> list[ReportTable]:
    """The best model's: one for each output."""
    [best] = (each for each in report["models"] if each["name"] == report["ranking"][0]["name"])
    events = best["threshold_events"]
    span = f", on the latest {events:,} events" * (events < best["learned"] - best["blind_guesses"])
    return [
        ReportTable(
            f"Thresholds of {best['name']}" + f" for {output}" * ("outputs" in best) + span,
            ["threshold", "flagged", "precision", "recall", ""],
            [
                [
                    Figure(format_float_positional(row["threshold"], trim="-")),
                    *(_percent(row[key]) for key in ("flagged", "precision", "recall")),
                    "in use" * row["in_use"],
                ]
                for row in figures["thresholds"]
            ],
        )
        for output, figures in best.get("outputs", {"": best}).items()
    ]


def output_tables(report: Report) -> list[ReportTable]:
    tables = []
    for model in report["models"]:
        loss = LOSS_NAMES[model["model"]]
        keys = ["labels", loss, f"baseline_{loss}", *_SCORES]
        headers = ["output", "labels", _words(loss), "base rate's", *_SCORES.values()]
        if rows := [
            [name, *map(each.get, keys)] for name, each in model.get("outputs", {}).items()
        ]:
            tables.append(ReportTable(f"Outputs of {model['name']}", headers, rows))
    return tables


def slice_tables(report: Report) -> list[ReportTable]:
    models = {model["name"]: model for model in report["models"]}
    ranked = [models[place["name"]] for place in report["ranking"]]
    best, measure, tables = ranked[0], report["ranked_by"], []
    for field, slices in best.get("slices", {}).items():
        losses = [
            {each["value"]: each[measure] for each in model["slices"][field]} for model in ranked
        ]
        rows = [
            [
                *map(each.get, ["value", "labels", "positive_rate"]),
                *(by_value.get(each["value"]) for by_value in losses),
                *map(each.get, [f"baseline_{measure}", "calibration"]),
            ]
            for each in slices
        ]
        names = [model["name"] for model in ranked]
        headers = [
            field,
            "labels",
            "positive rate",
            *names,
            "(base rate)",
            f"{names[0]}'s calibration",
        ]
        tables.append(ReportTable(f"{_words(measure).capitalize()} by {field}", headers, rows))
    return tables


def input_tables(report: Report) -> list[ReportTable]:
    by_kind: dict[str, list[str]] = {}
    for field, kind in report["fields"].items():
        by_kind.setdefault(kind, []).append(field)
    tables = [
        ReportTable(
            "Columns", ["read as", "columns"], [[k, ", ".join(v)] for k, v in by_kind.items()]
        ),
        ReportTable(
            "Rejects",
            ["rejected as", "records", "first at", "because"],
            [list(reject.values()) for reject in report["rejects"]],
        ),
    ]
    return [table for table in tables if table.rows]


def counts(report: Report) -> str:
    events, rejected, labels = report["events"], report["rejected"], report["models"][0]["labels"]
    rate = _percent(report["models"][0]["positive_rate"])
    passed = f" {report['passed_over']:,} passed over," * bool(report["passed_over"])
    read = f"{events:,} records read,{passed} {rejected:,} rejected"
    return f"{read}, {labels:,} labels, {rate} positive."


def notes(report: Report) -> list[str]:
    found = []
    if join := [f"{count:,} {_words(what)}" for what, count in report["join"].items() if count]:
        found.append(f"join: {', '.join(join)}")
    if 0 < (blind := report["models"][0]["blind_guesses"]) < report["models"][0]["learned"]:
        found.append(f"left out of the scores: {blind:,} events scored before any was learned")
    for model in report["models"]:
        name = model["name"]
        if losses := model.get("training_loss"):
            found.append(f"{name}: training loss {cell(losses[-1])} in epoch {len(losses) + 1}")
        if alarms := model["drift_alarms"]:
            found.append(
                f"{name}: drift alarms: {len(alarms)}, the last after {alarms[-1]:,} labels"
            )
        if check := model.get("river_check"):
            found.append(
                f"{name}: river repeated {check['checked']:,} events;"
                f" the largest difference is {check['largest_difference']:.1e}"
            )
        if model["entities"]:
            found.append(f"{name}: {entities_note(model['entities'])}")
        if model["fingerprint"]:
            found.append(f"{name}: fingerprint {model['fingerprint']}")
    return found


def entities_note(entities: Report) -> str:
    amounts = f", with their usual {' and '.join(entities['amounts'])}" * bool(entities["amounts"])
    return f"history of {entities['values']:,} values of {', '.join(entities['fields'])}{amounts}"


def weights_table(weights: list[Report], title: str = "Strongest weights") -> ReportTable:
    one_output = len({each["output"] for each in weights}) < 2
    hidden = {"readings", "output"} if one_output else {"readings"}
    keys = [key for key in (weights[0] if weights else ()) if key not in hidden]
    rows = []
    for term in weights:
        parts = term.get("readings", [])[:_READINGS_SHOWN]
        rows += [term, *(each | {"feature": f"  {each['feature']}"} for each in parts)]
    return ReportTable(title, keys, [[each[key] for key in keys] for each in rows])


def _percent(share: float | None) -> Figure | None:
    """
    >>> [cell(_percent(each)) for each in (0, 0.000012345, 0.0227, 0.5, 1)]
    ['0.0%', '0.0012%', '2.3%', '50.0%', '100.0%']
    """
    if share is None:
        return None
    decimals = max(1, -1 - math.floor(math.log10(share))) if share else 1
    return Figure(f"{share:.{decimals}%}")


def _interval(difference: Report | None) -> str:
    if difference is None:
        return ""
    if difference["low"] is None:
        return f"{difference['mean']:+.2g} (too few labels)"
    return f"{difference['mean']:+.2g} ({difference['low']:+.2g} to {difference['high']:+.2g})"


def _words(name: str) -> str:
    return name.replace("_", " ")
