"""The catalogue's present values, and the collector that hands them to Prometheus.

prometheus-client's own metrics are each locked alone and observe one value at a time. Here a whole
batch goes in under one lock, so a scrape never sees a loss without its count.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from prometheus_client import CollectorRegistry, ProcessCollector, metrics_core
from prometheus_client.registry import Collector

from stream_logreg.metrics.catalogue import CATALOGUE, PREFIX, Metric
from stream_logreg.printable import metric_label


class Readings(Collector):
    """Any thread may change them. Hold `lock` over changes that a scrape must see together."""

    def __init__(self, model: str, before_scrape: Callable[[], None] = lambda: None) -> None:
        """`before_scrape` fills in the values that are kept elsewhere."""
        self.lock = threading.RLock()
        self._model = model
        self._before_scrape = before_scrape
        self._values: dict[str, dict[tuple[str, ...], Any]] = defaultdict(dict)
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self.set("build_info", 1, version("stream_logreg"))
        self.set("recoveries", 0)
        self.set("state_differences", 0)

    def get(self, name: str, *labels: str) -> Any:
        with self.lock:
            return self._values[name].get(labels, 0)

    def set(self, name: str, value: Any, *labels: str) -> None:
        """A summary's value is (count, sum). An undefined one is None, and is left out."""
        with self.lock:
            if value is None:
                self._values[name].pop(labels, None)
            else:
                self._values[name][labels] = value

    def add(self, name: str, amount: float, *labels: str) -> None:
        with self.lock:
            self.set(name, self.get(name, *labels) + amount, *labels)

    def observe(
        self, name: str, values: ArrayLike, *labels: str, weights: ArrayLike | None = None
    ) -> None:
        """Observing no values makes the series, at zero."""
        bounds = CATALOGUE[name].buckets
        counts = np.bincount(np.searchsorted(bounds, values), weights, len(bounds) + 1)
        total = float(np.sum(values if weights is None else np.multiply(values, weights)))
        with self.lock:
            earlier_counts, earlier_sum = self.get(name, *labels) or (0, 0.0)
            self.set(name, (earlier_counts + counts, earlier_sum + total), *labels)

    def clear(self, name: str) -> None:
        self._values[name].clear()

    def collect(self) -> Iterator[metrics_core.Metric]:
        with self.lock:
            self._before_scrape()
            present = {name: dict(series) for name, series in self._values.items() if series}
        for name, series in present.items():
            yield self._family(CATALOGUE[name], series)

    def _family(self, metric: Metric, series: dict[tuple[str, ...], Any]) -> metrics_core.Metric:
        name = PREFIX + metric.name
        family = metrics_core.Metric(name, metric.help, metric.kind)
        for label_values, value in series.items():
            texts = map(metric_label, (self._model, *label_values))
            labels = dict(zip(("model", *metric.labels), texts, strict=True))
            if metric.kind == "histogram":
                counts = np.cumsum(value[0]).tolist()
                for bound, count in zip((*metric.buckets, np.inf), counts, strict=True):
                    upper = f"{bound:.10g}".replace("inf", "+Inf")
                    family.add_sample(f"{name}_bucket", labels | {"le": upper}, count)
                value = counts[-1], value[1]
            if metric.kind in ("histogram", "summary"):
                family.add_sample(f"{name}_count", labels, value[0])
                family.add_sample(f"{name}_sum", labels, value[1])
            else:
                family.add_sample(metric.exposed_name, labels, value)
        return family
