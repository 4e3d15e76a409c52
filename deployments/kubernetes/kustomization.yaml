# Dagster for one study, with its work in Jobs. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: histo

resources:
  - namespace.yaml
  - rbac.yaml
  - volumes.yaml
  - network.yaml
  - postgres.yaml
  - dagster

configMapGenerator:
  - name: histo-instance
    files: [dagster.yaml, workspace.yaml]
  - name: histo-environment
    envs: [pods.env]
    options:
      # dagster.yaml names it, where kustomize cannot follow.
      disableNameSuffixHash: true

configurations: [image-fields.yaml]
