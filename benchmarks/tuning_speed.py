"""`tune=True` on DuckDB, beside scikit-learn's HistGradientBoostingClassifier at its defaults.

    python -m benchmarks.tuning_speed [--rows N] [--classes N ...] [--threads N]

Both get the same rows and the same number of threads. sqlnb starts from a table and ends with a
stored model. Boosting starts from an array that is already in memory. Accuracy is on new rows.
"""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import accuracy_score, log_loss
from threadpoolctl import threadpool_limits

import sqlnb

FEATURES = 20
USEFUL = 14
INTERACTIONS = 10
TEST_ROWS = 100_000


def examples(rows: int, classes: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Correlated numbers. The label follows curves of some, products of a few pairs, and noise."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, FEATURES))
    x += random.normal(scale=0.5, size=(rows, 1))
    scores = random.gumbel(size=(rows, classes))
    for column in range(USEFUL):
        curve = np.sin(x[:, column] * random.uniform(0.5, 2) + random.uniform(0, np.pi))
        scores += np.outer(curve, random.normal(scale=0.7, size=classes))
    for _ in range(INTERACTIONS):
        left, right = random.choice(USEFUL, size=2, replace=False)
        product = np.tanh(x[:, left] * x[:, right])
        scores += np.outer(product, random.normal(scale=0.7, size=classes))
    return x, scores.argmax(axis=1)


def timed(work: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, and the seconds by the clock and of processor time."""
    clock, processor = time.perf_counter(), time.process_time()
    result = work()
    return result, time.perf_counter() - clock, time.process_time() - processor


def compare(rows: int, classes: int, threads: int) -> None:
    x, y = examples(rows + TEST_ROWS, classes)
    with duckdb.connect(config={"threads": threads}) as con, threadpool_limits(threads):
        for name, part in (("train", slice(rows)), ("test", slice(rows, None))):
            columns = {f"x{at}": column for at, column in enumerate(x[part].T)}
            con.from_arrow(pa.table(columns | {"label": y[part]})).create(name)
        model, *ours = timed(lambda: sqlnb.train(con, "model", "train", target="label", tune=True))
        booster = HistGradientBoostingClassifier(random_state=0)
        _, *theirs = timed(lambda: booster.fit(x[:rows], y[:rows]))
        evaluation = model.evaluate("test")
        boosted = booster.predict_proba(x[rows:])
    accuracy, loss = accuracy_score(y[rows:], boosted.argmax(axis=1)), log_loss(y[rows:], boosted)
    print(
        f"| {classes} | {ours[0]:.1f} ({ours[1]:.1f}) | {theirs[0]:.1f} ({theirs[1]:.1f}) "
        f"| {ours[0] / theirs[0]:.2f} ({ours[1] / theirs[1]:.2f}) "
        f"| {evaluation.accuracy:.1%} / {evaluation.log_loss:.3f} | {accuracy:.1%} / {loss:.3f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--classes", type=int, nargs="+", default=[2, 5])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    given = parser.parse_args()
    print("| Classes | sqlnb s (CPU) | Boosting s (CPU) | Ratio (CPU) | sqlnb | Boosting |")
    print("| --- " * 6 + "|")
    for classes in given.classes:
        compare(given.rows, classes, given.threads)


if __name__ == "__main__":
    main()
