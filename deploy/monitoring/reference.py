"""docs/metrics.md"""

from typing import get_args

from deploy.monitoring.queries import Queries
from stream_logreg.config.change import ChangeKind
from stream_logreg.events.records import Reason
from stream_logreg.join.turn import JoinOutcome
from stream_logreg.metrics import catalogue
from stream_logreg.metrics.inputs import MAX_WATCHED_FIELDS, SAMPLES_PER_S
from stream_logreg.metrics.slices import ABSENT, MAX_LIVE_SLICES, OTHER
from stream_logreg.service.monitor import Role

_SECTIONS = {
    "The model": catalogue.QUALITY,
    "Challengers and changes": catalogue.CHALLENGERS,
    "Slices": catalogue.SLICES,
    "Inputs": catalogue.INPUTS,
    "The stream": catalogue.STREAM,
    "The process": catalogue.PROCESS,
    "Scoring over HTTP": catalogue.SERVING,
}

_OPENING = """\
<!-- Drawn from stream_logreg/metrics/catalogue.py by `make monitoring`. -->
# Metrics

`run` and `serve` export Prometheus metrics at `/metrics` on `--listen`. Names start with
`stream_logreg_`. Every series has the label `model`, and any others are shown in braces.

Counters and summaries start at zero in each process and count only committed work, so you can add
their increases across instances. This is the mean log loss over five minutes:

```promql
{loss}
```

- An undefined value is omitted, not reported as 0.
- A model exports only its own loss. The perceptron and Adaline have no probability metrics.
- Only the learner exports lag and `recent_` gauges. Standbys also export gauges such as `step`, so
  take the `max`.
- `join` metrics need `--label-window`.
- `field_` metrics [sample the input](runbook.md#watched-inputs), up to {samples} events a second.
- `serve` exports the HTTP metrics, `step`, `predictions_total`, `recoveries_total` and
  `build_info`.
"""

_LABELS = {
    "output": "The path given to `--label`",
    "candidate": "A challenger's name. Metrics without it are of the published model",
    "action": ", ".join(f"`{each}`" for each in get_args(ChangeKind)),
    "field": f"The path given to `--slice`, or one of the {MAX_WATCHED_FIELDS} most influential"
    " fields",
    "side": "`above`, `below`. For the mean, subtract their sums and divide by their total count",
    "value": f"At most {MAX_LIVE_SLICES} of that field's values or `{ABSENT}`, and `{OTHER}`",
    "lane": "One of the update rules that [`auto`](learning.md#auto) mixes",
    "reason": ", ".join(f"`{each}`" for each in Reason),
    "outcome": ", ".join(f"`{each}`" for each in JoinOutcome),
    "role": ", ".join(f"`{each}`" for each in Role),
    "kind": "For commits: `learn`, `snapshot`, `heartbeat`. For entities: `values`, `pairs`,"
    " `evicted_events`",
}


def page() -> str:
    loss = Queries("5m").mean("log_loss").replace(" / ", "\n/ ")
    lines = [_OPENING.format(loss=loss, samples=SAMPLES_PER_S)]
    for heading, metrics in _SECTIONS.items():
        lines += [f"## {heading}\n", "| Name | Type | Meaning |", "|---|---|---|"]
        for metric in metrics:
            name = metric.exposed_name.removeprefix(catalogue.PREFIX)
            labels = "{" + ",".join(metric.labels) + "}" if metric.labels else ""
            lines.append(f"| `{name}{labels}` | {metric.kind} | {metric.help} |")
        lines.append("")
    lines += ["## Labels\n", "| Label | Values |", "|---|---|"]
    lines += [f"| `{label}` | {values} |" for label, values in _LABELS.items()]
    return "\n".join(lines) + "\n"
