"""Write random secrets for docker-compose to a new file that its owner alone can read."""

import os
import secrets
import sys

NAMES = ("PELLUCID_TOKEN", "PELLUCID_ADMIN_TOKEN", "REDIS_PASSWORD")

if __name__ == "__main__":
    with os.fdopen(os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.writelines(f"{name}={secrets.token_hex(32)}\n" for name in NAMES)
