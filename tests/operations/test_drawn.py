"""The files that are drawn from code, and the runbook that must keep up with them."""

import re

import pytest
from grafana_foundation_sdk.models import units

from deploy.monitoring.__main__ import DRAWN
from deploy.monitoring.panels import SELECTOR
from deploy.monitoring.rules import ALERTS
from stream_logreg.cli.arguments import COMMANDS
from stream_logreg.config.base import flag
from stream_logreg.config.loading import options_of
from tests.operations.support import ROOT, dashboards, panels_of

each_dashboard = pytest.mark.parametrize("name", ["model-quality", "service-health"])


@pytest.mark.parametrize("path", DRAWN)
def test_the_committed_file_is_current(path):
    assert (ROOT / path).read_text(encoding="utf-8") == DRAWN[path](), "run `make monitoring`"


@each_dashboard
def test_every_panel_is_described_and_obeys_the_variables(name):
    known_units = {unit for unit in vars(units).values() if isinstance(unit, str)}
    dashboard = dashboards()[name]
    variables = {variable["name"] for variable in dashboard["templating"]["list"]}
    assert variables >= {"datasource", "job", "model"}
    for panel in panels_of(dashboard):
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"] in known_units
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"])
        for target in panel["targets"]:
            assert target["datasource"]["uid"] == "${datasource}"
            assert set(re.findall(r"\$(\w+)", target["expr"])) <= {*variables, "__rate_interval"}
            selectors = re.findall(r"(?:stream_logreg_[\w:]+|ALERTS)(\{[^}]*)?", target["expr"])
            assert selectors
            assert all(each.startswith("{" + SELECTOR) for each in selectors)


@each_dashboard
def test_panels_have_their_own_ids_and_places(name):
    panels = dashboards()[name]["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    cells = [
        (place["x"] + across, place["y"] + down)
        for place in (panel["gridPos"] for panel in panels)
        for across in range(place["w"])
        for down in range(place["h"])
    ]
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) == 23


@each_dashboard
def test_no_link_or_toggle_is_hidden_in_a_menu(name):
    assert "inControlsMenu" not in str(dashboards()[name])


def test_the_runbook_has_an_entry_for_each_alert():
    headings = re.findall(r"^### (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.M)
    assert headings == [alert.name for alert in ALERTS]


def test_the_runbooks_commands_take_their_flags():
    calls = re.findall(r"`stream-logreg (\w+)([^`]*)", (ROOT / "docs/runbook.md").read_text())
    assert calls
    for command, rest in calls:
        assert command in COMMANDS
        known = {flag(option.name) for option in options_of(*COMMANDS[command].settings)}
        assert set(re.findall(r"--[a-z0-9-]+", rest)) <= known | {"--config"}
