# docs/deployment.md says what to put in secrets.env.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pellucid
resources: [redis.yaml, services.yaml, workers.yaml]
images:
  - {name: pellucid, newTag: 0.1.0}
  - {name: pellucid-pomegranate, newTag: 0.1.0}
configMapGenerator:
  - name: settings
    literals:
      - PELLUCID_LISTEN=0.0.0.0
      - PELLUCID_METRICS_PORT=9051
      - PELLUCID_BLOB_URL=s3://pellucid
      - PELLUCID_VISION_ADDRESS=vision:50051
      - PELLUCID_EXPLAIN_ADDRESS=explain:50052
      - PELLUCID_QUERY_ADDRESS=query:50053
      - PELLUCID_WORKER_MEMORY_MB=3584
      - PELLUCID_CHECK_MEMORY_MB=4096
secretGenerator:
  - name: secrets
    envs: [secrets.env]
patches:
  - path: pod.yaml
    target: {kind: Deployment, labelSelector: pellucid/python=true}
