apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: baserate
spec:
  serviceName: baserate
  replicas: 2
  podManagementPolicy: Parallel
  template:
    spec:
      automountServiceAccountToken: false
      # Links would add BASERATE_* variables for the service of that name.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: baserate
          args:
            - worker
            - --config=/etc/baserate/baserate.yaml
            - --data=/data/worker
            - --host=0.0.0.0
            - --port=8000
            - --advertise=http://$(POD).baserate.$(NAMESPACE).svc:8000
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          # BASERATE_TOKEN, and whatever baserate.yaml names with `env`. You create this secret.
          envFrom: [{secretRef: {name: baserate-secrets}}]
          ports: [{name: http, containerPort: 8000}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 10}
          resources:
            # A worker uses about one core at most. Its memory includes the page cache of its files.
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/baserate, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: baserate}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: baserate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: baserate}
