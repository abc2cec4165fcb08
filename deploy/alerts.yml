# Prometheus alert rules for idmint. They work under any job name, also one that other programs share.
# docs/monitoring.md explains the metrics, and has the runbook.
groups:
  - name: idmint
    rules:
      - alert: IdmintNodeDown
        # Every target has `up`. A node is known by its job, by the pod label in kubernetes.yaml, or by
        # its earlier metrics. Those must match on all target labels, since pods reuse addresses.
        expr: >
          up{job="idmint"} == 0
          or up{app_kubernetes_io_name="idmint"} == 0
          or (up == 0 and ignoring (version, exported_version) last_over_time(idmint_build_info[1d]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: IdmintStoreDown
        expr: idmint_store_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store; do not restart it, or it loses its buffers"

      - alert: IdmintWitnessDown
        expr: idmint_witness_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its witness; do not restart it, or it loses its buffers"

      - alert: IdmintWitnessNotPaired
        expr: idmint_witness_paired == 0 and idmint_witness_up == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} names a witness that takes no part; run idmint migrate"

      - alert: IdmintWitnessRepaired
        expr: sum by (job, namespace, lane, side) (increase(idmint_witness_repairs_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "The {{ $labels.side }} was behind the other side, and has been raised"

      - alert: IdmintRepairDoesNotEnd
        expr: idmint_witness_repairing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The store and its witness keep differing on {{ $labels.instance }}; look for a second writable copy of either"

      - alert: IdmintBufferRunningOut
        expr: >
          idmint_buffer_seconds_left < 120
          and on (job, instance) (
            max by (job, instance) (idmint_store_up * idmint_witness_up or idmint_store_up) == 0
            or sum by (job, instance) (increase(idmint_refill_failures_total[2m])) > 5
          )
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.tag }} has under two minutes of IDs on {{ $labels.instance }}, and cannot refill"

      - alert: IdmintRefusingIds
        expr: >
          rate(idmint_errors_total{code=~"store_unavailable|no_worker|clock|no_owner|overloaded|exhausted|tag_invalid|bad_config"}[1m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers {{ $labels.code }}"

      - alert: IdmintServingFallbacks
        expr: increase(idmint_fallback_ids_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has given snowflakes in place of segment IDs"

      - alert: IdmintStoreLostWrites
        expr: max by (job, namespace, lane) (changes(idmint_rewinds_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The store may have lost writes; check that every node was there to repair it"

      - alert: IdmintSlowRefills
        expr: histogram_quantile(0.9, rate(idmint_refill_duration_seconds_bucket[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The store takes over half a second to give {{ $labels.instance }} a segment"

      - alert: IdmintNoWorker
        expr: idmint_worker_lease_seconds_left == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no worker in {{ $labels.layout }}, and gives no snowflakes"

      - alert: IdmintClockSkew
        expr: abs(idmint_clock_skew_seconds) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} is over a second from the store's"

      - alert: IdmintTagNearLimit
        expr: min by (job, namespace, tag) (idmint_headroom_ratio) < 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tag }} has under a fifth of its IDs left; idmint doctor lists such tags"

      - alert: IdmintTagRunsOut
        expr: min by (job, namespace, tag) (idmint_tag_seconds_left) < 30 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tag }} runs out within 30 days at its present use; idmint tag list has the date"

      - alert: IdmintQuotaReached
        expr: sum by (job, namespace, token) (rate(idmint_token_refusals_total{code="quota"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The token {{ $labels.token }} keeps reaching its quota"

      - alert: IdmintFileNotLoaded
        expr: idmint_file_loaded == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load {{ $labels.setting }}, and goes on with what it read before"

      - alert: IdmintLayoutNearEnd
        expr: min by (job, namespace, layout) (idmint_layout_seconds_left) < 365 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The layout {{ $labels.layout }} runs out within a year"
