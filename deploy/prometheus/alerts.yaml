# Each `runbook` is a path in Tidegate's repository.
groups:
  - name: tidegate
    rules:
      - alert: TidegateDown
        expr: up{job="tidegate"} == 0 or absent(up{job="tidegate"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'No answer from {{ or $labels.instance "any worker" }}'
          runbook: docs/operations.md#tidegatedown

      - alert: TidegateNotReady
        expr: tidegate_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} has a problem, which its /readyz lists'
          runbook: docs/operations.md#tidegatenotready

      - alert: TidegateRouteStalled
        expr: max by (job, route) (tidegate_route_stalled) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Route {{ $labels.route }} has input and commits nothing
          runbook: docs/operations.md#tidegateroutestalled

      # Summed first, because a rebalance moves lag from one worker to another.
      - alert: TidegateLagGrowing
        expr: |
          sum by (job, route) (tidegate_lag_records) > 10000
          and deriv(sum by (job, route) (tidegate_lag_records)[10m:30s]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Route {{ $labels.route }} is falling further behind
          runbook: docs/operations.md#tidegatelaggrowing

      - alert: TidegatePolicyLoadFailing
        expr: tidegate_policy_load_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot load its policy files, and runs the last good ones'
          runbook: docs/operations.md#tidegatepolicyloadfailing

      - alert: TidegateBundleLoadFailing
        expr: tidegate_bundle_load_ok == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot load the bundle of {{ $labels.policy }}'
          runbook: docs/operations.md#tidegatebundleloadfailing

      - alert: TidegateTransactionsAborting
        expr: |
          sum by (job, route) (rate(tidegate_transactions_total{result="aborted"}[5m]))
          / sum by (job, route) (rate(tidegate_transactions_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Route {{ $labels.route }} aborts {{ $value | humanizePercentage }} of its transactions
          runbook: docs/operations.md#tidegatetransactionsaborting

      - alert: TidegateBlockingRecords
        expr: |
          sum by (job, route) (rate(tidegate_records_total{outcome="block"}[5m]))
          / sum by (job, route) (rate(tidegate_records_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Route {{ $labels.route }} blocks {{ $value | humanizePercentage }} of its records
          runbook: docs/operations.md#tidegateblockingrecords

      - alert: TidegateMasksFailing
        expr: sum by (job, route, policy, path) (increase(tidegate_mask_records_total{result="failed"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The mask of {{ $labels.path }} in {{ $labels.policy }} fails on route {{ $labels.route }}
          runbook: docs/operations.md#tidegatemasksfailing

      # A series begins with its first finding, which `increase` alone would not see.
      - alert: TidegateSuspectedLeak
        expr: >-
          sum by (job, route, path, kind) (
            increase(tidegate_suspected_leaks_total[1h]) > 0
            or (tidegate_suspected_leaks_total unless tidegate_suspected_leaks_total offset 1h)
          )
        labels: {severity: warning}
        annotations:
          summary: Route {{ $labels.route }} forwards {{ $labels.path }} in clear ({{ $labels.kind }})
          runbook: docs/operations.md#tidegatesuspectedleak

      # The first half sees restarts by `--workers`, and the second those of the whole process.
      - alert: TidegateWorkerRestarting
        expr: |
          increase(tidegate_worker_restarts_total[15m]) > 2
          or changes(process_start_time_seconds{job="tidegate"}[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: A worker of {{ $labels.instance }} keeps restarting
          runbook: docs/operations.md#tidegateworkerrestarting
