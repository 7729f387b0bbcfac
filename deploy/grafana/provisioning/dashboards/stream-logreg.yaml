apiVersion: 1
providers:
  - name: stream-logreg
    type: file
    options:
      path: /etc/grafana/dashboards
