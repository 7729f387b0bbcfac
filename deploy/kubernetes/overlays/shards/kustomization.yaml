# Two shards, each with a learner and a standby. For more, copy a folder, and set I/N in every one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - "0"
  - "1"
