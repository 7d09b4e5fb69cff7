# For `promtool test rules`. Each alert is seen both silent and firing. Samples are a minute apart.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: a majority is lost, first by waiting and then by silence
    interval: 1m
    input_series:
      - { series: 'up{job="recipe", instance="a"}', values: 1x19 0x10 }
      - { series: 'up{job="recipe", instance="b"}', values: 1x19 0x10 }
      - { series: 'up{job="recipe", instance="c"}', values: 0x30 }
      - { series: 'recipe_state{job="recipe", instance="a", state="active"}', values: 1x19 stale }
      - { series: 'recipe_state{job="recipe", instance="b", state="active"}', values: 1x9 0x9 stale }
      - { series: 'up{job="other", instance="d"}', values: 0x30 }
    alert_rule_test:
      - { alertname: RecipeNoLiveMajority, eval_time: 9m }
      - alertname: RecipeNoLiveMajority
        eval_time: 12m
        exp_alerts: &lost
          - exp_labels: { job: recipe, severity: critical }
            exp_annotations:
              summary: No majority of seats is active. Run every node, then `recipe start`.
      - { alertname: RecipeNoLiveMajority, eval_time: 25m, exp_alerts: *lost }

  - name: a seat stays down, and another only restarts
    interval: 1m
    input_series:
      - { series: 'up{job="recipe", instance="a"}', values: 0x5 }
      - { series: 'up{job="recipe", instance="b"}', values: 1 1 1 0 0 1 }
      - { series: 'up{job="other", instance="d"}', values: 0x5 }
    alert_rule_test:
      - { alertname: RecipeSeatDown, eval_time: 1m }
      - alertname: RecipeSeatDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { job: recipe, instance: a, severity: warning }
            exp_annotations:
              summary: The seat does not answer. Restart or replace it.

  - name: a seat waits
    interval: 1m
    input_series:
      - { series: 'recipe_state{job="recipe", instance="a", state="waiting"}', values: 1x5 }
      - { series: 'recipe_state{job="recipe", instance="b", state="waiting"}', values: 0x5 }
      - { series: 'recipe_state{job="recipe", instance="b", state="active"}', values: 1x5 }
    alert_rule_test:
      - { alertname: RecipeSeatWaiting, eval_time: 1m }
      - alertname: RecipeSeatWaiting
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: recipe, instance: a, state: waiting, severity: warning }
            exp_annotations:
              summary: The seat finds no live majority that admits it. See `recipe status` and its log.

  - name: a seat gets its vote but never catches up
    interval: 1m
    input_series:
      - { series: 'recipe_state{job="recipe", instance="a", state="joining"}', values: 1x9 0x10 }
      - { series: 'recipe_state{job="recipe", instance="a", state="inactive"}', values: 0x9 1x10 }
      - { series: 'recipe_state{job="recipe", instance="b", state="joining"}', values: 1x9 0x10 }
    alert_rule_test:
      - { alertname: RecipeSeatNotCatchingUp, eval_time: 14m }
      - alertname: RecipeSeatNotCatchingUp
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: recipe, instance: a, severity: warning }
            exp_annotations:
              summary: The seat has been catching up for 15 minutes. Check its disk and network.

  - name: a seat lags
    interval: 1m
    input_series:
      - { series: 'recipe_lag_entries{job="recipe", instance="a"}', values: 20000x10 }
      - { series: 'recipe_lag_entries{job="recipe", instance="b"}', values: 500x10 }
    alert_rule_test:
      - { alertname: RecipeSeatLagging, eval_time: 4m }
      - alertname: RecipeSeatLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: recipe, instance: a, severity: warning }
            exp_annotations:
              summary: The seat stays far behind its peers. Check its disk and network.

  - name: a rolling restart is followed by churn
    interval: 1m
    input_series:
      - { series: 'recipe_view_changes_total{job="recipe", instance="a"}', values: 0+1x10 15+5x10 }
    alert_rule_test:
      - { alertname: RecipeViewChurn, eval_time: 10m }
      - alertname: RecipeViewChurn
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: recipe, severity: warning }
            exp_annotations:
              summary: Views keep changing. Look for a seat that restarts, stalls or loses its network.

  - name: 2% of requests fail at one seat, and 0.5% at another
    interval: 1m
    input_series:
      - { series: 'recipe_failed_requests_total{job="recipe", instance="a"}', values: 0+20x20 }
      - { series: 'recipe_failed_requests_total{job="recipe", instance="b"}', values: 0+5x20 }
      - { series: 'recipe_commands_total{job="recipe", instance="a", kind="read"}', values: 0+900x20 }
      - { series: 'recipe_commands_total{job="recipe", instance="a", kind="write"}', values: 0+100x20 }
      - { series: 'recipe_commands_total{job="recipe", instance="b", kind="read"}', values: 0+900x20 }
      - { series: 'recipe_commands_total{job="recipe", instance="b", kind="write"}', values: 0+100x20 }
    alert_rule_test:
      - { alertname: RecipeRequestsFailing, eval_time: 9m }
      - alertname: RecipeRequestsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { job: recipe, instance: a, severity: critical }
            exp_annotations:
              summary: Over 1% of the seat's requests end in TRYAGAIN or UNKNOWN. See `recipe status`.

  - name: 5% of requests are slow at one seat, and none at another
    interval: 1m
    input_series:
      - { series: 'recipe_request_duration_seconds_bucket{job="recipe", instance="a", le="0.4096"}', values: 0+95x20 }
      - { series: 'recipe_request_duration_seconds_bucket{job="recipe", instance="a", le="0.8192"}', values: 0+100x20 }
      - { series: 'recipe_request_duration_seconds_bucket{job="recipe", instance="a", le="+Inf"}', values: 0+100x20 }
      - { series: 'recipe_request_duration_seconds_bucket{job="recipe", instance="b", le="0.4096"}', values: 0+100x20 }
      - { series: 'recipe_request_duration_seconds_bucket{job="recipe", instance="b", le="0.8192"}', values: 0+100x20 }
      - { series: 'recipe_request_duration_seconds_bucket{job="recipe", instance="b", le="+Inf"}', values: 0+100x20 }
    alert_rule_test:
      - { alertname: RecipeRequestsSlow, eval_time: 9m }
      - alertname: RecipeRequestsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: { job: recipe, instance: a, severity: warning }
            exp_annotations:
              summary: Over 1% of the seat's requests take half a second. Check the disks and the load.

  - name: collateral runs out
    interval: 1m
    input_series:
      - { series: 'recipe_days_to_expiry{job="recipe", instance="a", what="collateral"}', values: 7x69 6x70 }
      - { series: 'recipe_days_to_expiry{job="recipe", instance="a", what="client_certificate"}', values: 3x140 }
    alert_rule_test:
      - { alertname: RecipeRenewalFailing, eval_time: 69m }
      - alertname: RecipeRenewalFailing
        eval_time: 135m
        exp_alerts:
          - exp_labels: { job: recipe, instance: a, what: collateral, severity: warning }
            exp_annotations:
              summary: The seat's collateral expires within a week. Its log says why.

  - name: a client's certificate runs out
    interval: 1m
    input_series:
      - { series: 'recipe_days_to_expiry{job="recipe", instance="a", what="client_certificate"}', values: 60x69 59x70 }
      - { series: 'recipe_days_to_expiry{job="recipe", instance="a", what="collateral"}', values: 29x140 }
    alert_rule_test:
      - { alertname: RecipeClientCertificateExpiring, eval_time: 69m }
      - alertname: RecipeClientCertificateExpiring
        eval_time: 135m
        exp_alerts:
          - exp_labels: { job: recipe, severity: warning }
            exp_annotations:
              summary: A client's certificate expires within 60 days. Run `recipe client renew`.

  - name: a seat would be refused
    interval: 1m
    input_series:
      - { series: 'recipe_admissible{job="recipe", instance="a"}', values: 0x10 }
      - { series: 'recipe_admissible{job="recipe", instance="b"}', values: 1x10 }
    alert_rule_test:
      - { alertname: RecipeSeatNotAdmissible, eval_time: 4m }
      - alertname: RecipeSeatNotAdmissible
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: recipe, instance: a, severity: critical }
            exp_annotations:
              summary: The seat would not be readmitted. Do not restart it; `recipe status` says why.

  - name: one frame is forged among many that are repeated
    interval: 1m
    input_series:
      - { series: 'recipe_rejected_frames_total{job="recipe", instance="a", reason="forged"}', values: 0x5 1x5 }
      - { series: 'recipe_rejected_frames_total{job="recipe", instance="a", reason="replayed"}', values: 0+9x10 }
    alert_rule_test:
      - { alertname: RecipeForgedFrames, eval_time: 5m }
      - alertname: RecipeForgedFrames
        eval_time: 7m
        exp_alerts:
          - exp_labels: { job: recipe, instance: a, reason: forged, severity: warning }
            exp_annotations:
              summary: The seat refused frames that were forged or damaged on their way.

  - name: a value is altered
    interval: 1m
    input_series:
      - { series: 'recipe_altered_values_total{job="recipe", instance="a"}', values: 0x5 1x5 }
    alert_rule_test:
      - { alertname: RecipeAlteredValues, eval_time: 5m }
      - alertname: RecipeAlteredValues
        eval_time: 7m
        exp_alerts:
          - exp_labels: { job: recipe, instance: a, severity: critical }
            exp_annotations:
              summary: A value was altered in the host's memory. Move the seat to another host.

  - name: damage is found and repaired
    interval: 1m
    input_series:
      - { series: 'recipe_disk_damaged{job="recipe", instance="a"}', values: 0x5 1 0x30 }
    alert_rule_test:
      - { alertname: RecipeDiskDamaged, eval_time: 5m }
      - alertname: RecipeDiskDamaged
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: recipe, instance: a, severity: warning }
            exp_annotations:
              summary: The seat found damage on its disk. Its peers repair the data; check the disk.

  - name: a store fills up, and another is only full for a moment
    interval: 1m
    input_series:
      - { series: 'recipe_store_percent{instance="a"}', values: 70+5x10 }
      - { series: 'recipe_store_percent{instance="b"}', values: 70x6 100 70x3 }
    alert_rule_test:
      - { alertname: RecipeStoreNearlyFull, eval_time: 6m }
      - alertname: RecipeStoreNearlyFull
        eval_time: 8m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: At 100% writes get OOM. Delete keys, or restart the seats with more room.

  - name: a disk freezes under an active seat, and another seat is not ready while it joins
    interval: 30s
    input_series:
      - { series: 'recipe_disk_stalled{instance="a"}', values: 0x3 1x9 }
      - { series: 'recipe_ready{instance="a"}', values: 1x3 0x9 }
      - { series: 'recipe_state{instance="a", state="active"}', values: 1x13 }
      - { series: 'recipe_ready{instance="b"}', values: 0x13 }
      - { series: 'recipe_state{instance="b", state="active"}', values: 0x13 }
    alert_rule_test:
      - { alertname: RecipeDiskStalled, eval_time: 1m }
      - { alertname: RecipeSeatNotReady, eval_time: 2m }
      - alertname: RecipeDiskStalled
        eval_time: 4m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: The seat's disk does not sync, so one more fault stops writes. Stop no other seat.
      - alertname: RecipeSeatNotReady
        eval_time: 4m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: The seat is active, but requests through it would fail. `recipe status` says why.
