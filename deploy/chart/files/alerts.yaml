groups:
  - name: closeranks
    rules:
      - alert: CloseranksDown
        expr: absent(closeranks_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of closeranks can be scraped.
          description: Pods that are already gated stay gated. `closeranks release --all` frees them.
      - alert: CloseranksNoLeader
        expr: max(closeranks_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Gang pods are being gated, and no replica releases them.
          description: Check the Lease named closeranks, and the replicas' logs.
      - alert: CloseranksWebhooksUnreachable
        expr: min(closeranks_webhooks_reachable) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server doesn't reach the webhooks, so workloads are not placed or checked.
          description: "`closeranks doctor` gives the cause. Look for a firewall before port 8443."
      - alert: CloseranksIndexStale
        expr: closeranks_index_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} admits workloads without picking a domain."
          description: Its watches of nodes and pods have failed. Check its log and its RBAC.
      - alert: CloseranksAdmissionFaults
        expr: sum(increase(closeranks_admission_decisions_total{outcome="fault"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Objects were admitted unchanged and unchecked.
          description: Look for "admitted unchanged after a fault" in the logs.
      - alert: CloseranksSheddingLoad
        expr: sum(rate(closeranks_admission_decisions_total{outcome="shed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Reviews are being shed, and fall to the webhook's failurePolicy.
          description: Add replicas or CPU.
      - alert: CloseranksSlowAdmission
        expr: histogram_quantile(0.99, sum by (le, route) (rate(closeranks_admission_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One review in a hundred on /{{ $labels.route }} takes over 250 ms."
          description: Look for CPU throttling, or a costly policy expression.
      - alert: CloseranksGangWaiting
        expr: max(closeranks_gang_oldest_wait_seconds) > 3600
        for: 5m
        labels: {severity: info}
        annotations:
          summary: A gang has waited for over an hour.
          description: Its Events and `closeranks explain` say what it waits for.
      - alert: CloseranksPolicyRefused
        expr: min(closeranks_policy_load_ok) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A policy edit was refused, and the last good policies are in force.
          description: The log names the file and line. A replica that restarts now will not start.
      - alert: CloseranksCertificateExpiring
        expr: min(closeranks_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The serving certificate expires within a week.
          description: Renewal has failed. Check the logs, or cert-manager's Certificate.
      - alert: CloseranksTopologySourceFailing
        expr: min by (source, reason) (closeranks_topology_source_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The topology source {{ $labels.source }} is not ready: {{ $labels.reason }}."
          description: The log has the details.
      - alert: CloseranksNodesUnwell
        expr: max(closeranks_nodes{state="unwell"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Some nodes have been unwell for an hour, and take no gangs.
          description: "`closeranks nodes` names them, with the cause and what still runs there."
      - alert: CloseranksHealthMarksIgnored
        expr: max(closeranks_nodes{state="ignored"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most nodes of an instance type are marked as unwell, so the marks are ignored.
          description: Check the health agent. If it is right, cordon what `closeranks nodes` lists.
      - alert: CloseranksWorkInWindow
        expr: max(closeranks_pods_in_windows) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pods still run on nodes whose maintenance window is open.
          description: "`closeranks nodes` names them."
