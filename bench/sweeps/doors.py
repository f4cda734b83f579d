"""The same features through Rust and the command line, and the readers of files."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import anear
from sweeps.features import WITHIN, K, Run
from sweeps.table import Table, best_of, once

# Larger collections are built only once, through Python.
MOST_REBUILT = 10_000


def quietly(*command: Any) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def inputs(run: Run) -> list[Path]:
    """The index, the queries, rows to add, ids, and if they are few all rows."""
    data, folder = run.data, run.folder
    np.savetxt(folder / "ids.txt", run.ids, "%d")
    files = [folder / "index.anear", data.saved(data.queries, folder / "queries")]
    files += [data.saved(data.spare[-1000:], folder / "more"), folder / "ids.txt"]
    return files + ([data.saved(data.rows, folder / "rows")] if data.count <= MOST_REBUILT else [])


def through_rust(run: Run, program: list[Any]) -> None:
    """Beside the peers' times through Python, which is all that most of them offer."""
    for line in quietly(*program, run.effort, *inputs(run)).splitlines():
        feature, seconds = line.split("\t")
        if feature in run.beside:
            run.table.add(run.data.name, "Rust", feature, float(seconds), run.beside[feature])


def through_command(run: Run) -> None:
    """Beside a script's: starting Python with the peer, then loading, working and saving."""
    (index, queries, more, ids, *rows), copy = inputs(run), run.folder / "changed.anear"
    (start,) = best_of(partial(quietly, sys.executable, "-c", f"import {run.peers[run.leader].module}"))
    command, load, save = (
        partial(quietly, sys.executable, "-m", "anear"),
        run.beside["load"][0],
        run.beside["save"][0],
    )
    shutil.copy(index, copy)
    steps = [
        (
            f"batch, k = {K}",
            len(run.each),
            load,
            ["search", index, queries, "--effort", run.effort, "--threads", 1],
        ),
        (f"get {WITHIN}", 1, load, ["get", index, "--ids", ids]),
        ("add 1,000", 1, load + save, ["add", copy, more]),
        (f"delete {WITHIN}", 1, load + save, ["delete", copy, "--ids", ids]),
    ]
    if rows:
        steps.append(("compact", 1, load + save, ["compact", copy]))
        steps.append(("build", 1, save, ["build", rows[0], "--metric", run.metric, "-o", copy]))
    for feature, times, files, arguments in steps:
        if feature in run.beside:
            seconds, name = run.beside[feature]
            beside = start + files + times * seconds, f"a script of {name}"
            run.table.add(run.data.name, "Command", feature, once(partial(command, *arguments)), beside)


def readers(count: int, table: Table) -> None:
    from reading import FORMATS

    rows = np.random.default_rng(0).standard_normal((count, 64), np.float32)
    for name, (peer, _, write, read) in FORMATS.items():
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, name), rows)
            ours, theirs = best_of(partial(anear.read, path), partial(read, path))
            table.add(f"{count:,} dense × 64", "Python", f"read {name}", ours, (theirs, peer))
