# For the daemon, the webserver and the pods of runs. No other pod has a token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: histo-launcher
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: histo-launcher
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete, list]
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, delete]
  # To say why a pod did not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: histo-launcher
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: histo-launcher
subjects:
  - kind: ServiceAccount
    name: histo-launcher
