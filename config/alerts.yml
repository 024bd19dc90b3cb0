# Example Prometheus alert rules, for an agent with metrics_listen set and scraped as job "connector".
groups:
  - name: connector
    rules:
      - alert: ConnectorDown
        expr: up{job="connector"} == 0
        for: 5m
        annotations: {summary: "The agent is not running. See `journalctl -u connector`."}
      - alert: ConnectorStalled
        expr: connector_stalled == 1
        for: 10m
        annotations: {summary: "Polls or uploads keep failing. `connector status` gives the cause."}
      - alert: ConnectorJobsFailing
        expr: increase(connector_jobs_finished_total{outcome="failed"}[1h]) > 0
        annotations: {summary: "A job failed. See `connector history`."}
      - alert: ConnectorSpoolFilling
        expr: connector_spool_bytes > on(instance) group_left 0.8 * connector_spool_limit_bytes
        annotations: {summary: "Unsent results are near spool_limit, past which no job starts."}
      - alert: ConnectorCertificateExpiring
        expr: connector_certificate_expiry_timestamp_seconds - time() < 21 * 86400
        annotations: {summary: "Renew the client certificate with `connector cert request`."}
      - alert: ConnectorConfigError
        expr: connector_config_errors > 0
        for: 15m
        annotations: {summary: "A source, query or job has an error. See `connector check`."}
