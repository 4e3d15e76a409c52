apiVersion: v1
kind: Service
metadata:
  name: histo-postgres
spec:
  selector: {histo/role: database}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: histo-postgres
spec:
  serviceName: histo-postgres
  selector:
    matchLabels: {histo/role: database}
  template:
    metadata:
      labels: {histo/role: database}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        # The image's `postgres` user.
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:15-bookworm
          args: [-c, max_connections=300]
          env:
            - {name: POSTGRES_USER, value: dagster}
            - {name: POSTGRES_DB, value: dagster}
            # Postgres must own its folder, and the volume's root belongs to root.
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: histo-postgres, key: postgresql-password}
          ports: [{containerPort: 5432}]
          readinessProbe:
            exec:
              command: [pg_isready, --host, 127.0.0.1, --username, dagster]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: sockets, mountPath: /var/run/postgresql}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: sockets, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
