# Gives pod N the name recipe-N.recipe.recipe.svc.cluster.local.
apiVersion: v1
kind: Service
metadata:
  name: recipe
  namespace: recipe
spec:
  clusterIP: None
  # A seat has to be reached before it can be admitted, and only then is it ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: recipe
  ports:
    - { name: client, port: 7400 }
    - { name: peer, port: 7500 }
    - { name: metrics, port: 7600 }
