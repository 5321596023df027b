version: v2
modules:
  - path: protos
    lint:
      use:
        - STANDARD
        - COMMENTS
      except:
        # Google's API guidelines have calls return resources and operations.
        - RPC_REQUEST_RESPONSE_UNIQUE
        - RPC_RESPONSE_STANDARD_NAME
        - DIRECTORY_SAME_PACKAGE # inference.proto has a package of its own.
      ignore:
        - protos/pellucid/v1/inference.proto # The Open Inference Protocol fixes its names.
      ignore_only:
        ENUM_VALUE_PREFIX:
          - protos/pellucid/v1/jobs.proto
  - path: build/googleapis # Staged by scripts/protos.py.
    lint:
      ignore:
        - build/googleapis
