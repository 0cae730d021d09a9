#!/usr/bin/env python3
"""Fits the planner's cost model to a card, from the times of `hip-tensor bench --candidates --json`.

    hip-tensor bench --random 500 --candidates=40 --json > times.jsonl
    scripts/fit_costs.py times.jsonl > card.tuning

Then set HIP_TENSOR_TUNING=card.tuning. It needs NumPy, and the same `hip-tensor` command, but no GPU.

The model is not repeated here. The command is asked for each plan's cost under a trial table, and again with
each number nudged, which gives the slope of every cost. The table then moves a bounded way down those slopes,
so that the cheapest plan of each case becomes the fastest. That is done a few times over.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Table = dict[str, str]

NOT_FITTED = ("family", "units", "wave", "cache_megabytes", "non_temporal", "dies", "crowding_stride")
# A shorter case times the launch, not the plan.
LEAST_MICROSECONDS = 10.0
# Every so many cases, one is kept out of the fit, to judge it by.
HELD_OUT = 4
# These three are natural logarithms: of the nudge that finds a slope, of the most that a number moves in one
# round, and of the ratio within which two costs count as a tie.
NUDGE, REACH, TIE = 0.05, 0.3, 0.015
# Besides the order of the plans: the weight of predicting their times, and of staying near the first table.
ACCURACY, CAUTION = 0.3, 0.0005
DESCENT_STEPS = 300


@dataclass
class Timings:
    """A row for each case, and a column for each of its plans that was timed."""

    table: Table
    # The command's arguments that name the cases, for each of its runs.
    runs: list[list[str]]
    cells: dict[tuple[int, str, str], tuple[int, int]]
    # The logarithm of each time; NaN where a case has fewer plans.
    times: Array


def case_arguments(arguments: list[str]) -> list[str]:
    """Leaves out the device, and the limit on the plans."""
    dropped = ("--device", "--candidates")
    pairs = zip(["", *arguments], arguments)
    return [word for before, word in pairs if before != "--device" and not word.startswith(dropped)]


def read_timings(paths: list[Path]) -> Timings:
    timings = Timings({}, [], {}, np.empty(0))
    rows: list[list[float]] = []
    lines = [line for path in paths for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    for row in map(json.loads, lines):
        if "tuning" in row:
            timings.table = dict(line.split(" = ") for line in row["tuning"].splitlines())
            timings.runs.append(case_arguments(row["arguments"]))
            continue
        timed = [plan for plan in row["candidates"] if plan["us"] >= LEAST_MICROSECONDS]
        if len(timed) > 1:
            for column, plan in enumerate(timed):
                timings.cells[len(timings.runs) - 1, row["id"], plan["plan"]] = len(rows), column
            rows.append([math.log(plan["us"]) for plan in timed])
    if len(rows) < HELD_OUT or not timings.runs:
        raise ValueError(f"a fit needs at least {HELD_OUT} large cases, and there are {len(rows)}")
    width = max(map(len, rows))
    timings.times = np.array([row + [math.nan] * (width - len(row)) for row in rows])
    return timings


def as_text(table: Table) -> str:
    return "".join(f"{name} = {value}\n" for name, value in table.items())


def scaled(table: Table, changes: dict[str, float]) -> Table:
    """Multiplies numbers by the exponentials of their changes."""
    return table | {name: f"{float(table[name]) * math.exp(by):.4g}" for name, by in changes.items()}


def predict(command: str, timings: Timings, table: Table) -> Array:
    """The logarithm of each timed plan's cost under `table`; NaN for one that is no longer offered."""
    costs = np.full_like(timings.times, math.nan)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial.tuning")
        path.write_text(as_text(table))
        for run, arguments in enumerate(timings.runs):
            words = [command, *arguments, "--candidates", "--dry-run", "--device", "cpu"]
            environment = os.environ | {"HIP_TENSOR_TUNING": str(path)}
            done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                sys.exit(f"`{' '.join(words)}` failed:\n{done.stderr}")
            for row in map(json.loads, done.stdout.splitlines()[1:]):
                for plan in row["candidates"]:
                    if cell := timings.cells.get((run, row["id"], plan["plan"])):
                        costs[cell] = math.log(plan["cost"])
    return costs


def regret(costs: Array, times: Array) -> float:
    """How much longer the cheapest plan takes than the fastest, in the geometric mean."""
    cheapest = np.nan_to_num(costs, nan=math.inf).argmin(axis=1)
    return math.expm1(np.mean(times[np.arange(len(times)), cheapest] - np.nanmin(times, axis=1)))


def descend(costs: Array, slopes: Array, times: Array, drift: Array) -> Array:
    """The change to each number that most lowers a smooth form of the regret, if costs follow their slopes."""
    known = ~np.isnan(costs)
    lateness = np.where(known, times - np.nanmin(times, axis=1, keepdims=True), 0)
    change, mean, square = np.zeros((3, len(drift)))
    for _ in range(DESCENT_STEPS):
        moved = np.where(known, costs + slopes @ change, 1e6)
        # The chance that each plan is chosen, were the costs a little uncertain.
        chance = np.exp((moved.min(axis=1, keepdims=True) - moved) / TIE)
        chance /= chance.sum(axis=1, keepdims=True)
        expected = (chance * lateness).sum(axis=1, keepdims=True)
        # Costs count bytes and times microseconds, so only their ratio's spread is an error.
        error = np.where(known, moved - times - np.mean((moved - times)[known]), 0)
        by_cost = chance * (expected - lateness) / TIE / len(times) + 2 * ACCURACY * error / known.sum()
        gradient = np.tensordot(by_cost, slopes, 2) + 2 * CAUTION * (drift + change)
        # Adam's rule, which copes with slopes of very different sizes.
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        change = np.clip(change - REACH / 50 * mean / (np.sqrt(square) + 1e-9), -REACH, REACH)
    return np.asarray(change)


def fit(command: str, timings: Timings, rounds: int) -> Table:
    """The table that does best on the cases that were held out, which may be the first."""
    times, table = timings.times, timings.table
    held = np.arange(len(times)) % HELD_OUT == 0
    names = [name for name, value in table.items() if name not in NOT_FITTED and float(value) > 0]
    tried: list[tuple[float, Table]] = []

    def judge(label: str, trial: Table) -> Array:
        costs = predict(command, timings, trial)
        fitted, unseen = (regret(costs[rows], times[rows]) for rows in (~held, held))
        print(f"{label}: {fitted:.2%} slower than the fastest; held out, {unseen:.2%}", file=sys.stderr)
        tried.append((unseen, trial))
        return costs

    costs, drift = judge(f"{len(times)} cases as they are", table), np.zeros(len(names))
    for number in range(1, rounds + 1):
        nudged = [scaled(table, {name: NUDGE}) for name in names]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            after = np.stack(list(pool.map(lambda trial: predict(command, timings, trial), nudged)), axis=-1)
        slopes = np.nan_to_num((after - costs[..., None]) / NUDGE)
        change = descend(costs[~held], slopes[~held], times[~held], drift)
        table, drift = scaled(table, dict(zip(names, change))), drift + change
        costs = judge(f"round {number}", table)
    return min(tried, key=lambda pair: pair[0])[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("times", type=Path, nargs="+", help="output of `bench --candidates --json`")
    parser.add_argument("--command", default="hip-tensor", help="the command that made it")
    parser.add_argument("--rounds", type=int, default=3, help="how many times to take the slopes")
    options = parser.parse_args()
    try:
        timings = read_timings(options.times)
    except (OSError, ValueError, KeyError) as error:
        sys.exit(f"cannot read the times of `hip-tensor bench --candidates --json`: {error!r}")
    try:
        print(as_text(fit(options.command, timings, options.rounds)), end="")
    except OSError as error:
        sys.exit(f"{error}; name the hip-tensor command with --command")


if __name__ == "__main__":
    main()
