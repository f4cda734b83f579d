"""Time every feature for each kind of vector and through each interface, beside the best peer or a stated bound.

    python bench/sweep.py --rows 1000 100000 --kinds dense sparse --dimensions 16 768

The data is synthetic. Searches run on one thread, at the cheapest setting that gives 95% recall. A ratio above 1 means that
anear is faster. The worst ratios are listed again at the end.
"""

import argparse
import tempfile
from pathlib import Path

from sweeps import data, doors, queries
from sweeps.features import Run
from sweeps.table import Table

MOST_BYTES = 4.1e9
PARTS = ["search", "changes", "rust", "command", "stages", "readers"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kinds", nargs="*", choices=data.KINDS, default=data.KINDS)
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 100_000, 1_000_000])
    parser.add_argument(
        "--dimensions", nargs="+", type=int, default=[16, 128, 768, 3072], help="of dense rows"
    )
    parser.add_argument("-k", nargs="+", type=int, default=[1, 10, 100, 1000])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER", help="peers to leave out")
    parser.add_argument(
        "--rust", type=Path, help="the example `timed` of anear-io; by default cargo builds it"
    )
    arguments = parser.parse_args()
    parts, table = arguments.parts, Table()
    rust = (
        [arguments.rust]
        if arguments.rust
        else ["cargo", "run", "-qr", "-p", "anear-io", "--example", "timed", "--"]
    )
    for rows in arguments.rows:
        for kind in arguments.kinds:
            for dimension in arguments.dimensions if kind == "dense" else [data.DIMENSIONS[kind]]:
                if kind == "dense" and 4 * rows * dimension > MOST_BYTES:
                    continue
                with tempfile.TemporaryDirectory() as folder:
                    run = Run(data.make(kind, rows, dimension), Path(folder), table, arguments.without)
                    run.measure(arguments.k if "search" in parts else [], "changes" in parts)
                    if "rust" in parts:
                        doors.through_rust(run, rust)
                    if "command" in parts:
                        doors.through_command(run)
        if "stages" in parts:
            queries.stages(rows, table)
        if "readers" in parts:
            doors.readers(rows, table)
    table.show_worst()


if __name__ == "__main__":
    main()
