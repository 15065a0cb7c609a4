apiVersion: 1
providers:
  - name: baserate
    type: file
    folder: baserate
    options: {path: /etc/baserate/dashboards}
