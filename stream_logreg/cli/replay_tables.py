"""A replay's report, for a terminal."""

from stream_logreg.cli.terminal import cell, print_table, say
from stream_logreg.evaluation.report import Report
from stream_logreg.evaluation.scores import LOSS_NAMES

_COLUMNS = {
    "normalized_entropy": "NE",
    "auc": "AUC",
    "calibration": "calibration",
    "accuracy": "accuracy",
}


def print_report(report: Report) -> None:
    say(f"{report['events']:,} records read, {report['rejected']:,} rejected")
    if any(report["join"].values()):
        say("join: " + ", ".join(f"{count:,} {what}" for what, count in report["join"].items()))
    if count := report["numbers_read_from_text"]:
        say(f"{count:,} values of numeric fields came as strings, and were read as numbers")
    if report["rejects"]:
        print_table(
            ["rejected as", "records", "first at", "because"],
            (list(reject.values()) for reject in report["rejects"]),
        )

    for model in report["models"]:
        loss = LOSS_NAMES[model["model"]]
        rows = {model["name"]: model} | model.get("outputs", {})
        print_table(
            ["model", "labels", loss.replace("_", " "), "base rate's", *_COLUMNS.values()],
            (
                [name, *map(row.get, ["labels", loss, f"baseline_{loss}", *_COLUMNS])]
                for name, row in rows.items()
            ),
        )
        print()
        if losses := model.get("training_loss"):
            say(f"training loss in epoch {len(losses) + 1}: {cell(losses[-1])}")
        if steps := model["drift_steps"]:
            say(f"drift: {len(steps)} alarms, the last at step {steps[-1]:,}")
        if check := model.get("river_check"):
            say(
                f"river repeated {check['checked']:,} events;"
                f" the largest difference is {check['largest_difference']:.1e}"
            )
        say(f"fingerprint {model['fingerprint']}")
