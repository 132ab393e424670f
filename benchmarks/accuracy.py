"""Default and tuned models on a folder of data sets, beside the peers' recorded figures.

    python -m benchmarks.accuracy FOLDER [--only NAME ...] [--threads N]

FOLDER holds NAME.train.parquet and NAME.test.parquet for each row of its sets.csv. That file
gives each set's `name`, `target`, `text_column` if it is text, and for any peer a PEER_accuracy
and PEER_log_loss. Every set is trained with the same options, and sees its test rows only after.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import sqlnb

SETTINGS = {"default": {}, "tuned": {"tune": True}}
LEAST_PROBABILITY = 1e-15  # as in the peers' log loss
ABOUT_NINE_TENTHS = 0.85, 0.95
LARGE = 1_000  # test rows


def measure(con: duckdb.DuckDBPyConnection, target: str, **options: bool) -> dict[str, float]:
    start = time.perf_counter()
    model = sqlnb.train(con, "model", "train", target=target, replace=True, **options)
    seconds = time.perf_counter() - start
    rows = model.predict("test", keep=[target], probabilities=True).df()
    truth = sum(rows[f"probability_{label}"] * (rows[target] == label) for label in model.classes)
    right = rows.prediction == rows[target]
    near = rows.probability.between(*ABOUT_NINE_TENTHS)
    return {
        "accuracy": right.mean(),
        "log_loss": -np.log(truth.clip(LEAST_PROBABILITY)).mean(),
        "seconds": seconds,
        "rows": len(rows),
        "near": near.sum(),
        "claimed": rows.probability[near].sum(),
        "right": right[near].sum(),
    }


def measure_set(folder: Path, name: str, target: str, threads: int | None) -> dict[str, float]:
    with duckdb.connect(config={"threads": threads} if threads else {}) as con:
        for split in ("train", "test"):
            con.read_parquet(str(folder / f"{name}.{split}.parquet")).create(split)
        return {
            f"{setting}_{figure}": value
            for setting, options in SETTINGS.items()
            for figure, value in measure(con, target, **options).items()
        }


def print_table(results: pd.DataFrame) -> None:
    """As Markdown: accuracy / log loss for each model, and what tuning took and claimed."""
    results = results.dropna(axis="columns", how="all")
    peers = [c.removesuffix("_accuracy") for c in results if c.endswith("_accuracy")]
    models = [*SETTINGS, *(peer for peer in peers if peer not in SETTINGS)]
    print("\n| Set |", " | ".join(models), "| Right at 0.9 (rows) | Default s | Tuned s |")
    print("| --- " * (len(models) + 4) + "|")
    for name, row in [*results.iterrows(), ("**Mean**", results.mean())]:
        cells = [
            f"{row[f'{model}_accuracy']:.1%}"
            + (f" / {row[f'{model}_log_loss']:.3f}" if f"{model}_log_loss" in row else "")
            for model in models
        ]
        shown = name in results.index and row.tuned_near
        cells += [f"{row.tuned_right / row.tuned_near:.0%} ({row.tuned_near:.0f})" if shown else ""]
        cells += [f"{row.default_seconds:.1f}", f"{row.tuned_seconds:.1f}"]
        print(f"| {name} |", " | ".join(cells), "|")


def print_summary(results: pd.DataFrame) -> None:
    change = 100 * (results.tuned_accuracy - results.default_accuracy)
    print(f"\nWorst change from tuning: {change.min():+.1f} points, on {change.idxmin()}.")
    large = results[results.tuned_rows >= LARGE]
    for setting in SETTINGS:
        near, claimed, right = (large[f"{setting}_{c}"].sum() for c in ("near", "claimed", "right"))
        if near:
            print(
                f"{setting}: on the {len(large)} larger sets, {near:,.0f} predictions at about 0.9 "
                f"claim {claimed / near:.1%} and are right {right / near:.1%} of the time."
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    sets = pd.read_csv(given.folder / "sets.csv", index_col="name")
    sets = sets.loc[given.only] if given.only else sets
    measured = {
        name: measure_set(given.folder, name, target, given.threads)
        for name, target in sets.target.items()
    }
    results = pd.DataFrame(measured).T.join(sets.filter(regex="_(accuracy|log_loss)$"))
    for _, alike in results.groupby(sets.text_column.notna()):
        print_table(alike)
    print_summary(results)


if __name__ == "__main__":
    main()
