# The study, and any slides. Every pod mounts it, and it must support file locks.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: histo-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Ti}
---
# Downloaded and converted models.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: histo-cache
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
