"""Run every benchmark, or those named: `python -m benchmarks [NAME...]`."""

import os
import platform
import subprocess
import sys

NAMES = (
    "gradients",
    "explanations",
    "synthesis",
    "serving",
    "accuracy",
    "networks",
    "learning",
    "sequences",
    "production",
    "console",
    "paths",
)

if __name__ == "__main__":
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    failed = []
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}", flush=True)
        # A process each, so that one's thread pools and memory do not weigh on the next.
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
