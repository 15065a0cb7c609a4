apiVersion: v1
kind: Namespace
metadata:
  name: baserate
  labels: {pod-security.kubernetes.io/enforce: restricted}
