"""`python -m deploy.monitoring` writes the drawn files. A test fails while any is out of date."""

from pathlib import Path

from deploy.monitoring import health, quality, reference, rules

ROOT = Path(__file__).parents[2]

DRAWN = {
    "deploy/grafana/dashboards/model-quality.json": quality.dashboard,
    "deploy/grafana/dashboards/service-health.json": health.dashboard,
    "deploy/prometheus/rules.yml": rules.rules_file,
    "docs/metrics.md": reference.page,
}

if __name__ == "__main__":
    for path, draw in DRAWN.items():
        (ROOT / path).write_text(draw(), encoding="utf-8")
