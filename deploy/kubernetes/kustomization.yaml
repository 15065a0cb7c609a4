apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: baserate
resources: [namespace.yaml, service.yaml, workers.yaml]
labels:
  - pairs: {app.kubernetes.io/name: baserate}
    includeSelectors: true
# Its name carries a hash, so a changed configuration restarts the workers, one at a time.
# The first to be ready parses and judges for all until the next is; a refused file stops there.
configMapGenerator:
  - name: baserate
    files: [baserate.yaml]
images:
  # Add newName, for the registry that you push the image to.
  - {name: baserate, newTag: 0.1.0}
