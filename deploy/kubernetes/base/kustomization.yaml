# One model: a learner and its standby. docs/deploying.md says how to make the Secret they need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - learner.yaml
# The name carries a hash, so a change of settings replaces the pods.
configMapGenerator:
  - name: stream-logreg
    files: [settings.toml]
