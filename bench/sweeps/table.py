"""Timing, and the table of results."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

ROUNDS, ENOUGH_SECONDS, WORST = 5, 0.3, 20

Timed = tuple[float, str]
"""Seconds, and whose they are."""


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_of(*works: Callable[[], object]) -> list[float]:
    """Each one's least time. They take turns, so that a drift of the machine touches all alike."""
    rounds = [[once(work) for work in works]]
    while len(rounds) < 2 or (len(rounds) < ROUNDS and sum(map(sum, rounds)) < ENOUGH_SECONDS):
        rounds.append([once(work) for work in works])
    return [min(times) for times in zip(*rounds, strict=True)]


def shown(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


@dataclass(order=True)
class Cell:
    ratio: float
    line: str


class Table:
    HEAD = (
        "| Rows | Through | Feature | anear | Beside it | Its time | Ratio |\n|---|---|---|--:|---|--:|--:|"
    )

    def __init__(self) -> None:
        self.cells: list[Cell] = []
        # Some peers print as they work, so all else goes to the stream of errors.
        self.out = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)
        print(self.HEAD, file=self.out)

    def add(self, rows: str, door: str, feature: str, ours: float, beside: Timed) -> None:
        ratio = beside[0] / ours
        cells = [rows, door, feature, shown(ours), beside[1], shown(beside[0]), f"{ratio:.2f}"]
        self.cells.append(Cell(ratio, f"| {' | '.join(cells)} |"))
        print(self.cells[-1].line, file=self.out)

    def show_worst(self) -> None:
        behind = sum(cell.ratio < 1 for cell in self.cells)
        print(f"\n{behind} of {len(self.cells)} cells are behind. The worst:\n\n{self.HEAD}", file=self.out)
        print(*(cell.line for cell in sorted(self.cells)[:WORST]), sep="\n", file=self.out)
