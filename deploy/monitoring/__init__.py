"""The code from which `make monitoring` draws the dashboards, the rules and the metrics page."""
