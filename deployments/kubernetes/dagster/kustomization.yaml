apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployments.yaml]
patches:
  - path: common.yaml
    target: {kind: Deployment}
