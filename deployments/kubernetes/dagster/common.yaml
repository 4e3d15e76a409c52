# What all four Deployments share. The Jobs' counterpart is in ../dagster.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  strategy:
    # Two daemons must never run at once.
    type: Recreate
  template:
    spec:
      # These would set variables such as HISTO_CODE_PORT to addresses.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # One user for every pod, since a study's folder is private to its owner.
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each mount would walk every file, and open the study to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          image: histo-assets
          envFrom:
            - configMapRef: {name: histo-environment}
            - secretRef: {name: histo-tokens, optional: true}
          env:
            - {name: DAGSTER_HOME, value: /etc/dagster}
            - name: HISTO_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: DAGSTER_PG_PASSWORD
              valueFrom:
                secretKeyRef: {name: histo-postgres, key: postgresql-password}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: cache, mountPath: /cache}
            - {name: scratch, mountPath: /tmp}
            - {name: instance, mountPath: /etc/dagster}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: histo-data}}
        - {name: cache, persistentVolumeClaim: {claimName: histo-cache}}
        - {name: scratch, emptyDir: {}}
        - {name: instance, configMap: {name: histo-instance}}
