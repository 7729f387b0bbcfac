"""docs/metrics.md"""

from typing import get_args

from deploy.monitoring.queries import Queries
from stream_logreg.config.change import ChangeKind
from stream_logreg.events.records import Reason
from stream_logreg.join.turn import JoinOutcome
from stream_logreg.metrics import catalogue
from stream_logreg.metrics.inputs import MAX_WATCHED_FIELDS, MIN_LEARNED, SAMPLES_PER_S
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

`run` and `serve` export these at `/metrics` on `--listen`, beside the usual `process_` metrics.
Names start with `stream_logreg_`. Every series has the label `model`: `NAME.I` for a shard.

Counters and sums start at zero in each process, and count only what was committed. So increases can
be added over instances, across restarts and takeovers. This is the log loss over five minutes:

```promql
{loss}
```

- A figure that is undefined is left out, and never given as 0.
- A model exports only its own loss. The perceptron and Adaline have no metrics about probabilities.
- Only the learner exports `recent_` gauges and lag. The `join` metrics need `--label-window`.
- A standby exports the gauges that describe the model too, such as `step`, so take their `max`.
- The `field_` metrics start once the model has learned {learned} events. Their summaries are
  of at most {samples} scored events a second: see [the runbook](runbook.md#watched-inputs).
- `serve` exports its own table, `step`, `predictions_total`, `recoveries_total` and `build_info`.
"""

_LABELS = {
    "output": "The path given to `--label`",
    "candidate": "A challenger's name. Metrics without it are of the published model",
    "action": ", ".join(f"`{each}`" for each in get_args(ChangeKind)),
    "field": f"The path given to `--slice`, or one of the {MAX_WATCHED_FIELDS} most influential"
    " fields",
    "side": "`above`, `below`. The mean is the first's sum less the second's, over both counts",
    "value": f"At most {MAX_LIVE_SLICES} of that field's values or `{ABSENT}`, and `{OTHER}`",
    "lane": "An update rule of the optimizer",
    "reason": ", ".join(f"`{each}`" for each in Reason),
    "outcome": ", ".join(f"`{each}`" for each in JoinOutcome),
    "role": ", ".join(f"`{each}`" for each in Role),
    "kind": "`learn`, `snapshot`, `heartbeat`",
}


def page() -> str:
    loss = Queries("5m").mean("log_loss").replace(" / ", "\n/ ")
    lines = [_OPENING.format(loss=loss, learned=MIN_LEARNED, samples=SAMPLES_PER_S)]
    for heading, metrics in _SECTIONS.items():
        lines += [f"## {heading}\n", "| Name | Type | Labels | Meaning |", "|---|---|---|---|"]
        for metric in metrics:
            name = metric.exposed_name.removeprefix(catalogue.PREFIX)
            labels = ", ".join(f"`{label}`" for label in metric.labels)
            lines.append(f"| `{name}` | {metric.kind} | {labels} | {metric.help} |")
        lines.append("")
    lines += ["## Labels\n", "| Label | Values |", "|---|---|"]
    lines += [f"| `{label}` | {values} |" for label, values in _LABELS.items()]
    return "\n".join(lines) + "\n"
