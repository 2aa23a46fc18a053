apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - catmon.yaml
  # - podmonitor.yaml # with the Prometheus operator
configMapGenerator: # its name carries a hash, so a changed configuration rolls the pods
  - name: catmon
    files: [config.yaml]
images:
  - name: cat-monitor
    newName: registry.example.org/cat-monitor # where you pushed the image
    newTag: 0.1.0
