apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: recipe
  namespace: recipe
spec:
  serviceName: recipe
  replicas: 3
  # Pod recipe-N fills seat N.
  ordinals:
    start: 1
  # No seat is ready until the owner has heard from all, so none may wait for another.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: recipe
  template:
    metadata:
      labels:
        app.kubernetes.io/name: recipe
    spec:
      # Or kata-qemu-snp. Confidential Containers installs both.
      runtimeClassName: kata-qemu-tdx
      automountServiceAccountToken: false
      enableServiceLinks: false
      # On SIGTERM a node hands over its duties, which takes up to about 8 seconds.
      terminationGracePeriodSeconds: 30
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: recipe
      containers:
        - name: node
          # Put your image here, by its digest.
          image: registry.example/recipe@sha256:0000000000000000000000000000000000000000000000000000000000000000
          args: ["node", "/var/lib/recipe"]
          env:
            - name: RECIPE_SEAT
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
          ports:
            - { name: client, containerPort: 7400 }
            - { name: peer, containerPort: 7500 }
            - { name: metrics, containerPort: 7600 }
          # A node may fetch collateral before it listens.
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 150
          # Slow to fail: restarting a majority would take a cold start to undo.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            # Only user 0 may write to configfs-tsm. It needs no capability for that.
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - { name: seat, mountPath: /var/lib/recipe }
            - { name: configfs, mountPath: /sys/kernel/config }
      volumes:
        # Kata takes a path under /sys from the guest, and not from the host.
        - name: configfs
          hostPath: { path: /sys/kernel/config }
  volumeClaimTemplates:
    - metadata:
        name: seat
      spec:
        storageClassName: recipe-seat
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: recipe
  namespace: recipe
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: recipe
