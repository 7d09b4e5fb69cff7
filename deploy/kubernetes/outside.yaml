# An address for each seat, by which the owner and clients reach it from outside Kubernetes.
#
# Replace 192.0.2.0/24 with the addresses that they come from: the metrics port answers anyone.
---
apiVersion: v1
kind: Service
metadata:
  name: recipe-1
  namespace: recipe
spec:
  type: LoadBalancer
  loadBalancerSourceRanges: [192.0.2.0/24]
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: recipe-1
  ports:
    - { name: client, port: 7400 }
    - { name: peer, port: 7500 }
    - { name: metrics, port: 7600 }
---
apiVersion: v1
kind: Service
metadata:
  name: recipe-2
  namespace: recipe
spec:
  type: LoadBalancer
  loadBalancerSourceRanges: [192.0.2.0/24]
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: recipe-2
  ports:
    - { name: client, port: 7400 }
    - { name: peer, port: 7500 }
    - { name: metrics, port: 7600 }
---
apiVersion: v1
kind: Service
metadata:
  name: recipe-3
  namespace: recipe
spec:
  type: LoadBalancer
  loadBalancerSourceRanges: [192.0.2.0/24]
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: recipe-3
  ports:
    - { name: client, port: 7400 }
    - { name: peer, port: 7500 }
    - { name: metrics, port: 7600 }
