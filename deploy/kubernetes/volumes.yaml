# Each seat's files lie on one machine, whose volume only that seat's pod can claim. So a ticket never
# passes through Kubernetes, and no rescheduling shows it to a second host.
#
# Replace host-1, host-2 and host-3 with the names of your machines.
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: recipe-seat-1
spec:
  claimRef: { namespace: recipe, name: seat-recipe-1 }
  storageClassName: recipe-seat
  accessModes: [ReadWriteOnce]
  capacity: { storage: 20Gi }
  persistentVolumeReclaimPolicy: Retain
  local: { path: /var/lib/recipe }
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - { key: kubernetes.io/hostname, operator: In, values: [host-1] }
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: recipe-seat-2
spec:
  claimRef: { namespace: recipe, name: seat-recipe-2 }
  storageClassName: recipe-seat
  accessModes: [ReadWriteOnce]
  capacity: { storage: 20Gi }
  persistentVolumeReclaimPolicy: Retain
  local: { path: /var/lib/recipe }
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - { key: kubernetes.io/hostname, operator: In, values: [host-2] }
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: recipe-seat-3
spec:
  claimRef: { namespace: recipe, name: seat-recipe-3 }
  storageClassName: recipe-seat
  accessModes: [ReadWriteOnce]
  capacity: { storage: 20Gi }
  persistentVolumeReclaimPolicy: Retain
  local: { path: /var/lib/recipe }
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - { key: kubernetes.io/hostname, operator: In, values: [host-3] }
