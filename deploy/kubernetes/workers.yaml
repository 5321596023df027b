# Scaling needs an external metrics adapter that serves the explain service's queue gauges.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker-quick
  labels: {pellucid/python: "true"}
spec:
  selector:
    matchLabels: {app: worker-quick}
  template:
    metadata:
      labels: {app: worker-quick}
    spec:
      containers:
        - name: main
          image: pellucid
          command: [python, -m, pellucid_workers, quick]
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "1", memory: 4Gi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker-quick
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker-quick}
  minReplicas: 1
  maxReplicas: 100
  metrics:
    - type: External
      external:
        metric:
          name: pellucid_queue_depth
          selector:
            matchLabels: {queue: quick}
        target: {type: AverageValue, averageValue: "20"}
    - type: External
      external:
        metric:
          name: pellucid_queue_running
          selector:
            matchLabels: {queue: quick}
        target: {type: AverageValue, averageValue: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker-long
  labels: {pellucid/python: "true"}
spec:
  selector:
    matchLabels: {app: worker-long}
  template:
    metadata:
      labels: {app: worker-long}
    spec:
      containers:
        - name: main
          image: pellucid
          command: [python, -m, pellucid_workers, long]
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker-long
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker-long}
  minReplicas: 1
  maxReplicas: 10
  metrics:
    - type: External
      external:
        metric:
          name: pellucid_queue_depth
          selector:
            matchLabels: {queue: long}
        target: {type: AverageValue, averageValue: "1"}
    - type: External
      external:
        metric:
          name: pellucid_queue_running
          selector:
            matchLabels: {queue: long}
        target: {type: AverageValue, averageValue: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker-fit
  labels: {pellucid/python: "true"}
spec:
  selector:
    matchLabels: {app: worker-fit}
  template:
    metadata:
      labels: {app: worker-fit}
    spec:
      containers:
        - name: main
          image: pellucid-pomegranate
          command: [python, -m, pellucid_workers, fit]
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker-fit
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker-fit}
  minReplicas: 1
  maxReplicas: 10
  metrics:
    - type: External
      external:
        metric:
          name: pellucid_queue_depth
          selector:
            matchLabels: {queue: fit}
        target: {type: AverageValue, averageValue: "1"}
    - type: External
      external:
        metric:
          name: pellucid_queue_running
          selector:
            matchLabels: {queue: fit}
        target: {type: AverageValue, averageValue: "1"}
