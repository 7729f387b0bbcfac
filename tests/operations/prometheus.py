"""A real Prometheus with the shipped rules, on a clock that runs sixty times as fast."""

import json
import re
import subprocess
import urllib.parse
import urllib.request

from tests.harness import wait_for
from tests.operations.support import RULES, tool

JOB = "learners"
_MINUTES = {"m": 1, "h": 60, "d": 24 * 60}


def hastened(rules):
    """
    >>> hastened("min_over_time(a:ratio15m[1h] offset 5m)  for: 2m")
    'min_over_time(a:ratio15m[60s] offset 5s)  for: 2s'
    """
    duration = r"(\[|offset |for: )(\d+)([mhd])"
    return re.sub(duration, lambda m: f"{m[1]}{int(m[2]) * _MINUTES[m[3]]}s", rules)


class Prometheus:
    def __init__(self, folder, urls):
        targets = [url.removeprefix("http://") for url in urls]
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [{"job_name": JOB, "static_configs": [{"targets": targets}]}],
        }
        (folder / "rules.yml").write_text(hastened(RULES.read_text()))
        (folder / "prometheus.yml").write_text(json.dumps(config))
        self._log = folder / "prometheus.log"
        flags = [
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/data",
            "--web.listen-address=127.0.0.1:0",
        ]
        with self._log.open("w") as log:
            self._process = subprocess.Popen([*tool("prometheus"), *flags], stderr=log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def get(self, path, **parameters):
        url = f"http://{wait_for(self._address, 'Prometheus')}/api/v1/{path}"
        with urllib.request.urlopen(f"{url}?{urllib.parse.urlencode(parameters)}") as response:
            return json.load(response)["data"]

    def query(self, query):
        """The labels and the value of each series."""
        result = self.get("query", query=query)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def panel(self, target, model=".+", window="1h"):
        """Fills in the variables, as Grafana would."""
        values = {"job": JOB, "model": model, "window": window, "__rate_interval": "10s"}
        return self.query(re.sub(r"\$(\w+)", lambda name: values[name[1]], target["expr"]))

    def await_query(self, query):
        return wait_for(lambda: self.query(query), query)

    def _address(self):
        log = self._log.read_text()
        assert self._process.poll() is None, log
        listening = re.search(r'"Listening on".* address=(127\.0\.0\.1:\d+)', log)
        return "ready to receive web requests" in log and listening and listening[1]
