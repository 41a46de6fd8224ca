apiVersion: v1
kind: Service
metadata:
  name: tidegate
spec:
  clusterIP: None
  # A worker that is not ready must still be scraped, or no alert would say why.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: tidegate}
  ports:
    - {name: http, port: 9464, targetPort: http}
