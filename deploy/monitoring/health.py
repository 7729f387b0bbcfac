"""The service health dashboard: are predictions published, and in time?"""

from grafana_foundation_sdk.models import units

from deploy.monitoring.panels import FIRING, SELECTOR, Panel, alerts_tile, board, graph, tile
from deploy.monitoring.queries import MODEL, Queries

Q = Queries("$__rate_interval", SELECTOR)
LATELY = Queries("5m", SELECTOR)

_INSTANCE = f"{MODEL}, instance"
_EACH = "{{model}} {{instance}}"
_NO_JOIN = "No --label-window"
_NO_SERVE = "No `serve` replica"


def dashboard() -> str:
    rows = {
        "Is it healthy? The worst of the chosen models": _verdict(),
        "Stream": _stream(),
        "Instances and commits": _instances(),
        "Late labels": _join(),
        "Scoring over HTTP": _serving(),
        "Resources": _resources(),
    }
    return board("stream-logreg-health", "stream-logreg: service health", rows)


def _verdict() -> list[Panel]:
    return [
        alerts_tile(),
        tile(
            "Learners",
            "Instances that hold the role and commit. Each model seen in the last day needs one.",
            units.Number,
            f"min({Queries('1d', SELECTOR).learners()})",
            ("red", {1: "green"}),
            "No model",
        ),
        tile(
            "Standbys",
            "Instances that are ready to take over. With none, a failure lasts until a restart.",
            units.Number,
            f"min({Q.standbys()})",
            ("orange", {1: "green"}),
            "No model",
        ),
        tile(
            "Lag",
            "Offsets in the input that are not yet learned.",
            units.Short,
            f"max({Q.lag()})",
            ("green", {10_000: "orange"}),
            "No learner",
        ),
        tile(
            "Delay, 99th percentile",
            "From a record's timestamp to the commit of its prediction, in the last 5 minutes.",
            units.Seconds,
            f"max({LATELY.quantile(0.99, 'prediction_delay_seconds')})",
            ("green", {1: "orange", 30: "red"}),
            "No events",
        ),
        tile(
            "Rejected",
            "The share of records in the last 5 minutes, besides deletes and updates.",
            units.PercentUnit,
            f"max({LATELY.rejected_share()})",
            ("green", {0.01: "orange", 0.05: "red"}),
            "No events",
        ),
    ]


def _stream() -> list[Panel]:
    # `serve` counts its predictions under the same name, but reads no records.
    published = f"{Q.over('rate', 'predictions')} and {Q.over('rate', 'events')}"
    return [
        graph(
            "Alerts",
            "Those that were firing. docs/runbook.md has an entry for each.",
            units.Number,
            {"{{alertname}} {{model}}": f"count by ({MODEL}, alertname) ({FIRING})"},
            "None",
        ).min(0),
        graph(
            "Throughput",
            "Only what was committed is counted.",
            units.EventsPerSecond,
            {
                "{{model}}, read": Q.rate("events"),
                "{{model}}, predicted": f"sum by ({MODEL}) ({published})",
                "{{model}}, learned": Q.rate("learned"),
            },
        ).min(0),
        graph(
            "Rejects",
            "By reason. The records are in NAME.dead-letters, with a message in their headers.",
            units.EventsPerSecond,
            {"{{model}} {{reason}}": f"{Q.rate('rejected', f'{MODEL}, reason')} > 0"},
            "None",
        ).min(0),
        graph(
            "Lag",
            "Offsets not yet learned, for the 20 partitions that are furthest behind.",
            units.Short,
            {
                "{{model}} {{topic}}[{{partition}}]": (
                    f"topk(20, {Q.level('lag_records', f'{MODEL}, topic, partition')})"
                )
            },
            "No learner",
        ).min(0),
        graph(
            "Delay",
            "From a record's timestamp to the commit of its prediction. It includes any"
            " difference between the producer's clock and the learner's.",
            units.Seconds,
            {
                "{{model}}, median": Q.quantile(0.5, "prediction_delay_seconds"),
                "{{model}}, 99th percentile": Q.quantile(0.99, "prediction_delay_seconds"),
            },
            "No events",
        ).min(0),
        graph(
            "Step",
            "Events learned in the model's life. A standby keeps close to its learner. A fall is"
            " a rollback or a reset.",
            units.Short,
            {_EACH: Q.level("step", _INSTANCE)},
        ),
    ]


def _instances() -> list[Panel]:
    by_kind = f"{MODEL}, kind"
    return [
        graph(
            "Roles",
            "Instances in each role. One that stays in `restoring` cannot reach the broker, or"
            " has a large state to read.",
            units.Number,
            {"{{model}} {{role}}": f"sum by ({MODEL}, role) ({Q.series('role')})"},
        ).min(0),
        graph(
            "Recoveries and restarts",
            "In the 5 minutes before. In a recovery, an instance drops its model and reads the"
            " state log again. The instance's log gives the cause.",
            units.Number,
            {"{{model}}": f"round({LATELY.interruptions()})"},
        ).min(0),
        graph(
            "Versions",
            "Instances that run each.",
            units.Number,
            {"{{version}}": f"count by (version) ({Q.series('build_info')})"},
        ).min(0),
        graph(
            "Commits",
            "By kind. An idle learner commits heartbeats.",
            units.OpsPerSecond,
            {"{{model}} {{kind}}": Q.rate("commit_duration_seconds", by_kind, part="_count")},
        ).min(0),
        graph(
            "Commit time, 99th percentile",
            "Mostly the broker's. No event is learned during a snapshot.",
            units.Seconds,
            {"{{model}} {{kind}}": Q.quantile(0.99, "commit_duration_seconds", by_kind)},
        ).min(0),
        graph(
            "State log",
            "Bytes written. They decide how far back --history's size reaches.",
            units.BytesPerSecondSI,
            {"{{model}}": Q.rate("state_written_bytes")},
        ).min(0),
    ]


def _join() -> list[Panel]:
    return [
        graph(
            "Outcomes",
            "`expired` events got no label in time, and `unmatched` labels found no event."
            " Not learned: `evicted` for lack of room, `withdrawn` by a weight of 0,"
            " `unwatched` after a gap in the labels, and"
            " `only_positives` while no negatives come.",
            units.EventsPerSecond,
            {"{{model}} {{outcome}}": Q.rate("join", f"{MODEL}, outcome")},
            _NO_JOIN,
        ).min(0),
        graph(
            "Label delays",
            "From an event to its label, among those that came in time. If the 99th percentile is"
            " near --label-window, labels are being lost: lengthen that. If it is far below, a"
            " shorter one saves memory.",
            units.Seconds,
            {
                f"{{{{model}}}}, {name}": Q.quantile(share, "join_label_delay_seconds")
                for name, share in (
                    ("median", 0.5),
                    ("90th percentile", 0.9),
                    ("99th percentile", 0.99),
                )
            },
            _NO_JOIN,
        ).min(0),
        graph(
            "Waiting events",
            "As a share of --max-pending. Near 100%, a weighted sample of the events is learned.",
            units.PercentUnit,
            {"{{model}}": f"{Q.level('join_pending')} / {Q.level('join_max_pending')}"},
            _NO_JOIN,
        ).min(0),
        graph(
            "Windows held open",
            "In the stream's time, by the slowest partition. If it rises steadily, one is stalled.",
            units.Seconds,
            {"{{model}}": Q.level("join_held_seconds")},
            _NO_JOIN,
        ).min(0),
    ]


def _serving() -> list[Panel]:
    requests = "request_duration_seconds"
    return [
        graph(
            "Requests",
            "To /predict, by HTTP status.",
            units.RequestsPerSecond,
            {"{{model}} {{status}}": Q.rate(requests, f"{MODEL}, status", part="_count")},
            _NO_SERVE,
        ).min(0),
        graph(
            "Request time",
            "Of the requests that succeeded.",
            units.Seconds,
            {
                f"{{{{model}}}}, {name}": Q.quantile(share, requests, where='status="200"')
                for name, share in (("median", 0.5), ("99th percentile", 0.99))
            },
            "No requests",
        ).min(0),
        graph(
            "Age of the served model",
            "On the replica that is furthest behind. It includes the time since the last scrape.",
            units.Seconds,
            {"{{model}}": Q.served_age()},
            _NO_SERVE,
        ).min(0),
        graph(
            "Recording",
            "Events that `serve --record` has put on the input topic, and those that it has lost.",
            units.CountsPerSecond,
            {f"{{{{model}}}}, {name}": Q.rate(name, MODEL) for name in ("recorded", "unrecorded")},
            "No `serve --record`",
        ).min(0),
    ]


def _resources() -> list[Panel]:
    return [
        graph(
            "CPU",
            "As a share of one core. A learner uses little more than one: near that, add shards.",
            units.PercentUnit,
            {_EACH: Q.of_process(f"rate(process_cpu_seconds_total[{Q.window}])")},
        ).min(0),
        graph(
            "Memory",
            "Resident. It grows with the vocabulary and the join, up to their limits.",
            units.BytesIEC,
            {_EACH: Q.of_process("process_resident_memory_bytes")},
        ).min(0),
        graph(
            "File handles",
            "Mostly connections to brokers. A steady rise is a leak.",
            units.Number,
            {_EACH: Q.of_process("process_open_fds")},
        ).min(0),
    ]
