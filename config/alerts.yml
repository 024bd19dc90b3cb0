# Example Prometheus alert rules, for an agent with metrics_listen set and scraped as job "connector".
groups:
  - name: connector
    rules:
      - alert: ConnectorDown
        expr: up{job="connector"} == 0
        for: 5m
        annotations: {summary: "The agent is not running. See `journalctl -u connector`."}
      # With standby hosts, exactly one of a connector's hosts does the work.
      - alert: ConnectorNotOneActive
        expr: sum by (job) (connector_active) != 1
        for: 2m
        annotations: {summary: "No host is active, or several are. See `connector status`."}
      - alert: ConnectorStalled
        expr: connector_stalled == 1
        for: 10m
        annotations: {summary: "Polls or uploads keep failing, or trouble holds jobs. See `connector status`."}
      - alert: ConnectorSourceDown
        expr: connector_source_up == 0 unless connector_source_paused == 1
        for: 10m
        annotations: {summary: "Source {{ $labels.source }} can't be reached. See `connector status`."}
      - alert: ConnectorPauseForgotten
        expr: connector_source_paused == 1
        for: 12h
        annotations: {summary: "Source {{ $labels.source }} is still paused. `connector resume` ends that."}
      - alert: ConnectorJobsFailing
        expr: increase(connector_query_jobs_finished_total{outcome="failed"}[1h]) > 0
        annotations: {summary: "A job failed. See `connector history --query {{ $labels.query }}`."}
      # Copy this for each query that must run regularly, with a little more than its interval.
      - alert: ConnectorQueryOverdue
        expr: time() - connector_last_success_timestamp_seconds{query="new-readings"} > 2 * 3600
        for: 15m
        annotations: {summary: "Query {{ $labels.query }} hasn't succeeded for two hours."}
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
