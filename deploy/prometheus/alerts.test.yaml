# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]

tests:
  - name: A worker that is busy, catching up and restarted once raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="tidegate", instance="a"}', values: 1x10 0 1x20}
      - {series: 'process_start_time_seconds{job="tidegate", instance="a"}', values: 1x20 2x10}
      - {series: 'tidegate_worker_restarts_total{instance="a"}', values: 0x20 1x10}
      - {series: 'tidegate_problems{instance="a"}', values: 0x27 1x2}
      - {series: 'tidegate_route_stalled{instance="a", route="r"}', values: 0x10 1 0x19}
      - {series: 'tidegate_policy_load_ok{instance="a"}', values: 1x30}
      - {series: 'tidegate_bundle_load_ok{instance="a", policy="p"}', values: 1x30}
      - {series: 'tidegate_lag_records{instance="a", route="r"}', values: 900000-20000x30}
      - {series: 'tidegate_lag_records{instance="b", route="r"}', values: 20000+1000x30}
      - {series: 'tidegate_transactions_total{route="r", result="committed"}', values: 0+600x30}
      - {series: 'tidegate_transactions_total{route="r", result="aborted"}', values: 0+1x30}
      - {series: 'tidegate_records_total{route="r", outcome="forward"}', values: 0+990x30}
      - {series: 'tidegate_records_total{route="r", outcome="block"}', values: 0+10x30}
      - {series: 'tidegate_mask_records_total{route="r", policy="p", path="x", result="failed"}', values: 3x30}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: Each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="tidegate", instance="a"}', values: 0x30}
      - {series: 'process_start_time_seconds{job="tidegate", instance="b"}', values: 0+60x30}
      - {series: 'tidegate_worker_restarts_total{instance="a"}', values: 0+1x30}
      - {series: 'tidegate_problems{instance="a"}', values: 1x30}
      - {series: 'tidegate_route_stalled{instance="a", route="r"}', values: 1x30}
      - {series: 'tidegate_policy_load_ok{instance="a"}', values: 0x30}
      - {series: 'tidegate_bundle_load_ok{instance="a", policy="p"}', values: 0x30}
      - {series: 'tidegate_lag_records{instance="a", route="r"}', values: 0+5000x30}
      - {series: 'tidegate_transactions_total{route="r", result="aborted"}', values: 0+6x30}
      - {series: 'tidegate_records_total{route="r", outcome="forward"}', values: 0+900x30}
      - {series: 'tidegate_records_total{route="r", outcome="block"}', values: 0+100x30}
      - {series: 'tidegate_mask_records_total{route="r", policy="p", path="x", result="failed"}', values: 0x25 1x5}
      - {series: 'tidegate_suspected_leaks_total{route="r", path="x", kind="email"}', values: _x20 1x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TidegateDown"}', value: 1}
          - {labels: '{alertname="TidegateNotReady"}', value: 1}
          - {labels: '{alertname="TidegateRouteStalled"}', value: 1}
          - {labels: '{alertname="TidegateLagGrowing"}', value: 1}
          - {labels: '{alertname="TidegatePolicyLoadFailing"}', value: 1}
          - {labels: '{alertname="TidegateBundleLoadFailing"}', value: 1}
          - {labels: '{alertname="TidegateTransactionsAborting"}', value: 1}
          - {labels: '{alertname="TidegateBlockingRecords"}', value: 1}
          - {labels: '{alertname="TidegateMasksFailing"}', value: 1}
          - {labels: '{alertname="TidegateSuspectedLeak"}', value: 1}
          - {labels: '{alertname="TidegateWorkerRestarting"}', value: 2}

  - name: No worker at all is down too
    interval: 1m
    alert_rule_test:
      - alertname: TidegateDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: tidegate, severity: critical}
            exp_annotations:
              summary: No answer from any worker
              runbook: docs/operations.md#tidegatedown
