# Cases for deploy/alerts.yml: promtool test rules tests/alerts.yml
rule_files: [../deploy/alerts.yml]
evaluation_interval: 15s
tests:
  - name: a sound node raises nothing, even with a short buffer and an old rewind
    interval: 15s
    input_series:
      - {series: 'up{job="idmint",instance="a"}', values: 1x100}
      - {series: 'idmint_store_up{job="idmint",instance="a",lane="0"}', values: 1x100}
      - {series: 'idmint_buffer_seconds_left{job="idmint",instance="a",tag="order"}', values: 5x100}
      - {series: 'idmint_refill_failures_total{job="idmint",instance="a"}', values: 3x100}
      - {series: 'idmint_errors_total{job="idmint",instance="a",code="unknown_tag"}', values: 0+9x100}
      - {series: 'idmint_rewinds_total{job="idmint",instance="a",lane="0"}', values: 2x100}
      - {series: 'idmint_headroom_ratio{job="idmint",instance="a",tag="order"}', values: 0.5x100}
      - {series: 'idmint_clock_skew_seconds{job="idmint",instance="a"}', values: 0.01x100}
      - {series: 'idmint_tag_seconds_left{job="idmint",instance="a",tag="order"}', values: 31536000x100}
      - {series: 'idmint_token_refusals_total{job="idmint",instance="a",token="shop",code="quota"}', values: 7x100}
      - {series: 'idmint_file_loaded{job="idmint",instance="a",setting="tls_cert"}', values: 1x100}
      - {series: 'idmint_witness_up{job="idmint",instance="a",lane="0"}', values: 1x100}
      - {series: 'idmint_witness_paired{job="idmint",instance="a",lane="0"}', values: 1x100}
      - {series: 'idmint_witness_repairing{job="idmint",instance="a",lane="0"}', values: 0x70 1x4 0x26}
      - {series: 'idmint_witness_repairs_total{job="idmint",instance="a",lane="0",side="store"}', values: 4x100}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: each fault raises its alert
    interval: 15s
    input_series:
      - {series: 'up{job="idmint",instance="b"}', values: 0x100}
      - {series: 'idmint_store_up{job="idmint",instance="a",lane="0"}', values: 0x100}
      - {series: 'idmint_buffer_seconds_left{job="idmint",instance="a",tag="order"}', values: 60x100}
      - {series: 'idmint_errors_total{job="idmint",instance="a",code="no_worker"}', values: 0+1x100}
      - {series: 'idmint_fallback_ids_total{job="idmint",instance="a"}', values: 0+1x100}
      - {series: 'idmint_rewinds_total{job="idmint",instance="a",lane="0"}', values: 0x70 1x30}
      - {series: 'idmint_refill_duration_seconds_bucket{job="idmint",instance="a",le="0.5"}', values: 0x100}
      - {series: 'idmint_refill_duration_seconds_bucket{job="idmint",instance="a",le="1.0"}', values: 0+1x100}
      - {series: 'idmint_refill_duration_seconds_bucket{job="idmint",instance="a",le="+Inf"}', values: 0+1x100}
      - {series: 'idmint_worker_lease_seconds_left{job="idmint",instance="a",layout="twitter"}', values: 0x100}
      - {series: 'idmint_clock_skew_seconds{job="idmint",instance="a"}', values: -3x100}
      - {series: 'idmint_tag_seconds_left{job="idmint",instance="a",tag="order"}', values: 86400x100}
      - {series: 'idmint_token_refusals_total{job="idmint",instance="a",token="shop",code="quota"}', values: 0+1x100}
      - {series: 'idmint_file_loaded{job="idmint",instance="a",setting="tls_cert"}', values: 0x100}
      - {series: 'idmint_headroom_ratio{job="idmint",instance="a",tag="order"}', values: 0.1x100}
      - {series: 'idmint_layout_seconds_left{job="idmint",instance="a",layout="twitter"}', values: 86400x100}
      - {series: 'idmint_witness_up{job="idmint",instance="c",lane="0"}', values: 0x100}
      - {series: 'idmint_witness_up{job="idmint",instance="d",lane="0"}', values: 1x100}
      - {series: 'idmint_witness_paired{job="idmint",instance="d",lane="0"}', values: 0x100}
      - {series: 'idmint_witness_repairing{job="idmint",instance="e",lane="0"}', values: 1x100}
      - {series: 'idmint_witness_repairs_total{job="idmint",instance="e",lane="0",side="store"}', values: 0+1x100}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 20m
        exp_samples: [{value: 18}]

  - name: a witness that is down is named, and its store is not
    interval: 15s
    input_series:
      - {series: 'idmint_store_up{job="idmint",instance="a",lane="0"}', values: 1x100}
      - {series: 'idmint_witness_up{job="idmint",instance="a",lane="0"}', values: 0x100}
      - {series: 'idmint_buffer_seconds_left{job="idmint",instance="a",tag="order"}', values: 60x100}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="IdmintWitnessDown"}', value: 1}
          - {labels: '{alertname="IdmintBufferRunningOut"}', value: 1}

  - name: a node that is down is named under any job, and no other target is
    interval: 15s
    input_series:
      # Two nodes that have never answered.
      - {series: 'up{job="idmint",instance="a"}', values: 0x100}
      - {series: 'up{job="kubernetes-pods",instance="b",app_kubernetes_io_name="idmint"}', values: 0x100}
      # Two that are known only by their metrics. The second has a target label `version`.
      - {series: 'up{job="ids",instance="c"}', values: 1x4 0x95}
      - {series: 'idmint_build_info{job="ids",instance="c",version="0.1.0"}', values: 1x4 stale}
      - {series: 'up{job="kubernetes-pods",instance="d",version="v1"}', values: 1x4 0x95}
      - {series: 'idmint_build_info{job="kubernetes-pods",instance="d",version="v1",exported_version="0.1.0"}', values: 1x4 stale}
      # A node that is known in all three ways.
      - {series: 'up{job="idmint",instance="e",app_kubernetes_io_name="idmint"}', values: 1x4 0x95}
      - {series: 'idmint_build_info{job="idmint",instance="e",app_kubernetes_io_name="idmint",version="0.1.0"}', values: 1x4 stale}
      # A sound node, and other programs that are down.
      - {series: 'up{job="kubernetes-pods",instance="f",app_kubernetes_io_name="idmint"}', values: 1x100}
      - {series: 'idmint_build_info{job="kubernetes-pods",instance="f",app_kubernetes_io_name="idmint",version="0.1.0"}', values: 1x100}
      - {series: 'up{job="kubernetes-pods",instance="g",app_kubernetes_io_name="shop"}', values: 0x100}
      - {series: 'up{job="ids",instance="h"}', values: 0x100}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="IdmintNodeDown",instance="a"}', value: 1}
          - {labels: '{alertname="IdmintNodeDown",instance="b"}', value: 1}
          - {labels: '{alertname="IdmintNodeDown",instance="c"}', value: 1}
          - {labels: '{alertname="IdmintNodeDown",instance="d"}', value: 1}
          - {labels: '{alertname="IdmintNodeDown",instance="e"}', value: 1}

  - name: another pod that gets the address of a deleted node raises nothing
    interval: 15s
    input_series:
      - {series: 'up{job="kubernetes-pods",instance="a",pod="idmint-1"}', values: 1x4 stale}
      - {series: 'idmint_build_info{job="kubernetes-pods",instance="a",pod="idmint-1",version="0.1.0"}', values: 1x4 stale}
      - {series: 'up{job="kubernetes-pods",instance="a",pod="shop-1"}', values: _x10 0x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: each fault of a pod raises its alert, and two namespaces under one job stay apart
    interval: 15s
    input_series:
      - {series: 'up{job="kubernetes-pods",namespace="live",instance="b",app_kubernetes_io_name="idmint"}', values: 0x100}
      - {series: 'idmint_store_up{job="kubernetes-pods",namespace="live",instance="a",lane="0"}', values: 0x100}
      - {series: 'idmint_buffer_seconds_left{job="kubernetes-pods",namespace="live",instance="a",tag="order"}', values: 60x100}
      - {series: 'idmint_errors_total{job="kubernetes-pods",namespace="live",instance="a",code="no_worker"}', values: 0+1x100}
      - {series: 'idmint_fallback_ids_total{job="kubernetes-pods",namespace="live",instance="a"}', values: 0+1x100}
      - {series: 'idmint_rewinds_total{job="kubernetes-pods",namespace="live",instance="a",lane="0"}', values: 0x70 1x30}
      - {series: 'idmint_refill_duration_seconds_bucket{job="kubernetes-pods",namespace="live",instance="a",le="0.5"}', values: 0x100}
      - {series: 'idmint_refill_duration_seconds_bucket{job="kubernetes-pods",namespace="live",instance="a",le="1.0"}', values: 0+1x100}
      - {series: 'idmint_refill_duration_seconds_bucket{job="kubernetes-pods",namespace="live",instance="a",le="+Inf"}', values: 0+1x100}
      - {series: 'idmint_worker_lease_seconds_left{job="kubernetes-pods",namespace="live",instance="a",layout="twitter"}', values: 0x100}
      - {series: 'idmint_clock_skew_seconds{job="kubernetes-pods",namespace="live",instance="a"}', values: -3x100}
      - {series: 'idmint_tag_seconds_left{job="kubernetes-pods",namespace="live",instance="a",tag="order"}', values: 86400x100}
      - {series: 'idmint_token_refusals_total{job="kubernetes-pods",namespace="live",instance="a",token="shop",code="quota"}', values: 0+1x100}
      - {series: 'idmint_file_loaded{job="kubernetes-pods",namespace="live",instance="a",setting="tls_cert"}', values: 0x100}
      - {series: 'idmint_headroom_ratio{job="kubernetes-pods",namespace="live",instance="a",tag="order"}', values: 0.1x100}
      - {series: 'idmint_layout_seconds_left{job="kubernetes-pods",namespace="live",instance="a",layout="twitter"}', values: 86400x100}
      - {series: 'idmint_witness_up{job="kubernetes-pods",namespace="live",instance="c",lane="0"}', values: 0x100}
      - {series: 'idmint_witness_up{job="kubernetes-pods",namespace="live",instance="d",lane="0"}', values: 1x100}
      - {series: 'idmint_witness_paired{job="kubernetes-pods",namespace="live",instance="d",lane="0"}', values: 0x100}
      - {series: 'idmint_witness_repairing{job="kubernetes-pods",namespace="live",instance="e",lane="0"}', values: 1x100}
      - {series: 'idmint_witness_repairs_total{job="kubernetes-pods",namespace="live",instance="e",lane="0",side="store"}', values: 0+1x100}
      - {series: 'idmint_rewinds_total{job="kubernetes-pods",namespace="test",instance="f",lane="0"}', values: 0x70 1x30}
      - {series: 'idmint_headroom_ratio{job="kubernetes-pods",namespace="test",instance="f",tag="order"}', values: 0.1x100}
      - {series: 'idmint_layout_seconds_left{job="kubernetes-pods",namespace="test",instance="f",layout="twitter"}', values: 86400x100}
      - {series: 'idmint_witness_repairs_total{job="kubernetes-pods",namespace="test",instance="f",lane="0",side="store"}', values: 0+1x100}
    promql_expr_test:
      - expr: count by (namespace) (count by (namespace, alertname) (ALERTS{alertstate="firing"}))
        eval_time: 20m
        exp_samples:
          - {labels: '{namespace="live"}', value: 18}
          - {labels: '{namespace="test"}', value: 4}
