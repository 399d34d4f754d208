"""Calibrates the bounds: how much of them the passing results in a store use, op by op.

python benchmarks/bounds.py STORE

A constant is too tight if its ops come near 1, and too loose if they stay far below on every target.
"""

import argparse
from pathlib import Path

import pandas as pd


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    columns = ["target", "op", "case_id", "status", "error_ratio"]
    results = pd.read_parquet(parser.parse_args().store / "results", columns=columns)
    inexact = results[(results.status == "pass") & (results.error_ratio > 0)]
    inexact = inexact.assign(f16=inexact.case_id.str.contains("f16|float16"))
    groups = inexact.sort_values("error_ratio").groupby(["op", "f16", "target"], observed=True)
    used = groups.agg(
        results=("error_ratio", "size"),
        median=("error_ratio", "median"),
        largest=("error_ratio", "max"),
        at=("case_id", "last"),
    )
    print(used.sort_values("largest", ascending=False).to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
