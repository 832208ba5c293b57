"""Writes the shipped figures for each model and effort: `effort_priors.py FOLDER`.

FOLDER holds DeepSWE's `published.json`, which gives the scores, and `train.jsonl.gz`, the costs.
"""

import gzip
import json
import sys
from pathlib import Path
from statistics import fmean

from tiller.decide.routes.evidence import EFFORTS_FILE

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with gzip.open(folder / "train.jsonl.gz") as file:
        rows = [json.loads(line)["outcomes"] for line in file]
    priors = []
    for route, solved in json.loads((folder / "published.json").read_text()).items():
        model, _, effort = route.partition("#")
        costs = [run["cost"] for row in rows for run in row.get(route, []) if run["cost"]]
        if effort:
            figures = {"solved": round(solved, 3), "cost": round(fmean(costs), 2)}
            priors.append(json.dumps({"model": model, "effort": effort} | figures))
    EFFORTS_FILE.write_text("[\n" + ",\n".join(priors) + "\n]\n")
