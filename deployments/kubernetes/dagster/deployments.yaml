# The UI has no login. It has no Service and listens on the pod's loopback: use `kubectl port-forward`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: histo-webserver
spec:
  selector:
    matchLabels: {app: histo-webserver}
  template:
    metadata:
      labels: {app: histo-webserver, histo/role: control}
    spec:
      serviceAccountName: histo-launcher
      containers:
        - name: main
          args: [dagster-webserver, --workspace, /etc/dagster/workspace.yaml, --host, 127.0.0.1, --port, "3000"]
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 4Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: histo-daemon
spec:
  selector:
    matchLabels: {app: histo-daemon}
  template:
    metadata:
      labels: {app: histo-daemon, histo/role: control}
    spec:
      serviceAccountName: histo-launcher
      containers:
        - name: main
          args: [dagster-daemon, run, --workspace, /etc/dagster/workspace.yaml]
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 4Gi}
---
# The code location. Sensors run here.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: histo-code
spec:
  selector:
    matchLabels: {app: histo-code}
  template:
    metadata:
      labels: {app: histo-code, histo/role: code}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: main
          args: [dagster, code-server, start, --module-name, histo_assets.definitions, --host, 0.0.0.0, --port, "4000"]
          env:
            - {name: DAGSTER_CURRENT_IMAGE, value: histo-assets}
          ports: [{containerPort: 4000}]
          readinessProbe:
            tcpSocket: {port: 4000}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: histo-code
spec:
  selector: {app: histo-code}
  ports: [{port: 4000}]
---
# For `kubectl exec` and `kubectl cp`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: histo-toolbox
spec:
  selector:
    matchLabels: {app: histo-toolbox}
  template:
    metadata:
      labels: {app: histo-toolbox, histo/role: toolbox}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: main
          args: [sleep, infinity]
          workingDir: /data
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: "4", memory: 16Gi}
