# Metrics are a host's word. A hostile one can hide any of this about its own seat.
groups:
  - name: recipe-availability
    rules:
      # Seats are counted by their targets, so that this also fires when none answers.
      - alert: RecipeNoLiveMajority
        expr: |
          2 * (sum by (job) (recipe_state{state="active"}) or 0 * count by (job) (up{job=~"recipe.*"}))
            <= count by (job) (up{job=~"recipe.*"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No majority of seats is active. Run every node, then `recipe start`.
      - alert: RecipeSeatDown
        expr: up{job=~"recipe.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The seat does not answer. Restart or replace it.
      - alert: RecipeSeatWaiting
        expr: recipe_state{state="waiting"} == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The seat finds no live majority that admits it. See `recipe status` and its log.
      - alert: RecipeSeatNotReady
        expr: recipe_ready == 0 and ignoring (state) recipe_state{state="active"} == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: The seat is active, but requests through it would fail. `recipe status` says why.
      - alert: RecipeDiskStalled
        expr: recipe_disk_stalled == 1
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: The seat's disk does not sync, so one more fault stops writes. Stop no other seat.
      - alert: RecipeSeatNotCatchingUp
        expr: sum without (state) (recipe_state{state=~"joining|inactive"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The seat has been catching up for 15 minutes. Check its disk and network.
      - alert: RecipeSeatLagging
        expr: recipe_lag_entries > 10000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The seat stays far behind its peers. Check its disk and network.
      - alert: RecipeStoreNearlyFull
        expr: recipe_store_percent >= 80
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: At 100% writes get OOM. Delete keys, or restart the seats with more room.
      # High enough for a rolling restart, in which each seat takes a few views.
      - alert: RecipeViewChurn
        expr: max by (job) (increase(recipe_view_changes_total[10m])) > 20
        labels: { severity: warning }
        annotations:
          summary: Views keep changing. Look for a seat that restarts, stalls or loses its network.

  - name: recipe-requests
    rules:
      - alert: RecipeRequestsFailing
        expr: |
          rate(recipe_failed_requests_total[5m])
            > 0.01 * sum without (kind) (rate(recipe_commands_total[5m]))
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Over 1% of the seat's requests end in TRYAGAIN or UNKNOWN. See `recipe status`.
      - alert: RecipeRequestsSlow
        expr: histogram_quantile(0.99, rate(recipe_request_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of the seat's requests take half a second. Check the disks and the load.

  - name: recipe-admission
    rules:
      - alert: RecipeRenewalFailing
        expr: recipe_days_to_expiry{what=~"server_certificate|collateral"} < 7
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The seat's {{ $labels.what }} expires within a week. Its log says why.
      - alert: RecipeClientCertificateExpiring
        expr: min by (job) (recipe_days_to_expiry{what="client_certificate"}) < 60
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: A client's certificate expires within 60 days. Run `recipe client renew`.
      - alert: RecipeSeatNotAdmissible
        expr: recipe_admissible == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The seat would not be readmitted. Do not restart it; `recipe status` says why.

  - name: recipe-tampering
    rules:
      # The other reasons for a rejection also arise on an honest network.
      - alert: RecipeForgedFrames
        expr: increase(recipe_rejected_frames_total{reason="forged"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The seat refused frames that were forged or damaged on their way.
      - alert: RecipeAlteredValues
        expr: increase(recipe_altered_values_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: A value was altered in the host's memory. Move the seat to another host.
      # Repair is quick, so this looks back.
      - alert: RecipeDiskDamaged
        expr: max_over_time(recipe_disk_damaged[1h]) == 1
        labels: { severity: warning }
        annotations:
          summary: The seat found damage on its disk. Its peers repair the data; check the disk.
