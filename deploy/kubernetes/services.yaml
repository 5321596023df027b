# The gRPC services are headless, so that clients spread calls over their replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vision
  labels: {pellucid/python: "true"}
spec:
  replicas: 2
  selector:
    matchLabels: {app: vision}
  template:
    metadata:
      labels: {app: vision}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9051"}
    spec:
      containers:
        - name: main
          image: pellucid
          command: [python, -m, pellucid_services, vision]
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 8Gi}
          ports: [{containerPort: 50051}]
          startupProbe: {grpc: {port: 50051}, periodSeconds: 2, failureThreshold: 150}
          readinessProbe: {grpc: {port: 50051}, periodSeconds: 5, timeoutSeconds: 3}
          livenessProbe: {grpc: {port: 50051}, periodSeconds: 20, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: vision
spec:
  clusterIP: None
  selector: {app: vision}
  ports: [{name: grpc, port: 50051}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: explain
  labels: {pellucid/python: "true"}
spec:
  replicas: 2
  selector:
    matchLabels: {app: explain}
  template:
    metadata:
      labels: {app: explain}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9052"}
    spec:
      containers:
        - name: main
          image: pellucid
          command: [python, -m, pellucid_services, explain]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 4Gi}
          ports: [{containerPort: 50052}]
          startupProbe: {grpc: {port: 50052}, periodSeconds: 2, failureThreshold: 150}
          readinessProbe: {grpc: {port: 50052}, periodSeconds: 5, timeoutSeconds: 3}
          livenessProbe: {grpc: {port: 50052}, periodSeconds: 20, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: explain
spec:
  clusterIP: None
  selector: {app: explain}
  ports: [{name: grpc, port: 50052}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: query
  labels: {pellucid/python: "true"}
spec:
  replicas: 2
  selector:
    matchLabels: {app: query}
  template:
    metadata:
      labels: {app: query}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9053"}
    spec:
      containers:
        - name: main
          image: pellucid-pomegranate
          command: [python, -m, pellucid_services, query]
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 8Gi}
          ports: [{containerPort: 50053}]
          startupProbe: {grpc: {port: 50053}, periodSeconds: 2, failureThreshold: 150}
          readinessProbe: {grpc: {port: 50053}, periodSeconds: 5, timeoutSeconds: 3}
          livenessProbe: {grpc: {port: 50053}, periodSeconds: 20, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: query
spec:
  clusterIP: None
  selector: {app: query}
  ports: [{name: grpc, port: 50053}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
  labels: {pellucid/python: "true"}
spec:
  replicas: 1
  selector:
    matchLabels: {app: console}
  template:
    metadata:
      labels: {app: console}
    spec:
      containers:
        - name: main
          image: pellucid
          command: [python, -m, pellucid_services, console]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          ports: [{containerPort: 50054}]
          startupProbe: {tcpSocket: {port: 50054}, periodSeconds: 2, failureThreshold: 150}
          readinessProbe: {tcpSocket: {port: 50054}, periodSeconds: 5, timeoutSeconds: 3}
          livenessProbe: {tcpSocket: {port: 50054}, periodSeconds: 20, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: console
spec:
  selector: {app: console}
  ports: [{name: http, port: 50054}]
