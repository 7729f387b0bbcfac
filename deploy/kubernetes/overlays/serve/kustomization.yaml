# The base, and replicas that answer POST /predict inside the cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - serve.yaml
