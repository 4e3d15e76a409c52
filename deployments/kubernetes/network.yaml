# Nothing gets in or out but what the policies below allow. Nothing allows the UI.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dagster-out
spec:
  podSelector:
    matchExpressions:
      - {key: histo/role, operator: In, values: [control, code, toolbox, work]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # The API server, the model hub and remote slides.
    - ports: [{port: 443}, {port: 6443}]
    - to: [{podSelector: {matchLabels: {histo/role: database}}}]
      ports: [{port: 5432}]
    - to: [{podSelector: {matchLabels: {histo/role: code}}}]
      ports: [{port: 4000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: database-in
spec:
  podSelector:
    matchLabels: {histo/role: database}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: histo/role, operator: In, values: [control, code, work]}
      ports: [{port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: code-in
spec:
  podSelector:
    matchLabels: {histo/role: code}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {histo/role: control}}}]
      ports: [{port: 4000}]
