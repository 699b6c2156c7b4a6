"""Stands in for bench/peer.py, which needs a newer PyTorch than Debian 12 has."""

import json
import os
import sys

for line in sys.stdin:
    order = json.loads(line)
    if order["compiled"] and os.environ["COMPILED_STEP"] == "fails":
        sys.exit("no working compiler\nask for more detail")
    step = float(os.environ["COMPILED_STEP"]) if order["compiled"] else 1
    print(json.dumps({"seconds": step * order["steps"], "peak_bytes": 1}), flush=True)
