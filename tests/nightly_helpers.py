"""Made-up shards, laid out as a run writes them."""

import json
from collections import Counter
from datetime import timedelta

from gpuconform.core.status import Status
from gpuconform.store.files import origin_name
from gpuconform.store.schema import RULES
from store_helpers import FIRST_NIGHT, verdict

CASES = [f"Add/made_up:n={number}" for number in range(4)]


def add_shard(store, run_id, shard="1/1", *, status="pass", night=0, system="Linux", **more):
    """One file for each case. It returns the folder that holds them."""
    origin = {
        "run_id": run_id,
        "target": more.pop("target", "web@1.0.0"),
        "environment": system,
        "shard": shard,
    }
    name, verdicts = origin_name(origin), [verdict(case_id, status) for case_id in CASES]
    store.create()
    for number, row in enumerate(verdicts):
        store.write("results", run_id, f"{name}/{number}", [origin | row])
    counts = Counter(row["status"] for row in verdicts)
    run = {
        "started_at": FIRST_NIGHT + timedelta(days=night),
        "seconds": 1.0,
        "finished": True,
        "version": "1.0.0",
        "versions": json.dumps({"system": system}),
        "adapter": system,
        "profile": "quick",
        "selection": "",
        "selected": "{}",
        "rules": RULES,
        "unexpected": sum(not row["expected"] for row in verdicts),
        **{each.value: counts[each] for each in Status},
    }
    store.write("findings", run_id, name, [])
    store.write("runs", run_id, name, [origin | run | more])
    return store.path("results", run_id, name)
