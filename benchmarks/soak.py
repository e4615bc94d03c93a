"""Memory over 200,000 reviews that all differ, of which a part are denied, warned about and patched."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Row, expect, proportional_mib, review
from benchmarks.serve import faulty_reviews
from sandbox import ROOT
from sandbox.server import Server
from webhook.paths import with_value

_REVIEWS, _SAMPLES = 200_000, 10


def run(folder: Path) -> Iterator[Row]:
    spot = {"traingate.dev/preemption": "constrain"}
    cases = [
        ("/validate", review("CREATE"), b'"allowed":true'),
        ("/validate", review("UPDATE"), b'"allowed":true'),
        ("/mutate", with_value(review("CREATE"), ("request", "object", "metadata", "annotations"), spot), b'"patch"'),
        *(("/validate", faulty, b'"allowed":false') for faulty in faulty_reviews().values()),
    ]
    bodies = [(path, json.dumps(sent).encode(), wanted) for path, sent, wanted in cases]
    flags = "--no-cluster", f"--config={ROOT}/examples/config.yaml", f"--policies={ROOT}/examples/policies"
    with Server(folder, *flags) as server, contextlib.closing(server.connect()) as client:
        used = []
        for number in range(1, _REVIEWS + 1):
            path, body, wanted = bodies[number % len(bodies)]
            body = body.replace(b'"llm"', b'"llm-%d"' % number).replace(b'"ml"', b'"ml-%d"' % number)
            expect(wanted in client.call("POST", path, body).body, f"{wanted.decode()} from {path}")
            if number % (_REVIEWS // _SAMPLES) == 0:
                used.append(proportional_mib([server.process.popen.pid, *server.process.children()]))
        result = " ".join(f"{mib:.1f}" for mib in used)
        yield Row("MiB after each 20,000 reviews", result, "flat", used[-1] - used[0] < 2)
