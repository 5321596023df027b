# What every Pellucid pod has in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: home, emptyDir: {sizeLimit: 40Gi}}
      containers:
        - name: main
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: secrets}
          env:
            - {name: PELLUCID_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
          volumeMounts:
            - {name: home, mountPath: /var/lib/pellucid}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
