# Headless: it gives each worker the name under which the others reach it.
apiVersion: v1
kind: Service
metadata:
  name: baserate
spec:
  clusterIP: None
  # A restoring worker must be scraped too, as it shows its progress.
  publishNotReadyAddresses: true
  ports: [{name: http, port: 8000, targetPort: http}]
