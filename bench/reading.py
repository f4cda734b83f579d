"""Reading each format beside the usual Python reader: the seconds, and the peak of memory over the vectors' size.

Each read has a process of its own, and finds the file in the system's cache.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
import scipy.sparse as sp

import anear
from anear._native import run_command
from collection import Floats

Writer = Callable[[Path, Floats], object]
ROUNDS = 3


def hdf5(**options: Any) -> Writer:
    def write(path: Path, rows: Floats) -> None:
        with h5py.File(path, "w") as file:
            file.create_dataset("train", data=rows, **options)

    return write


def parquet(dtype: str, **options: Any) -> Writer:
    def write(path: Path, rows: Floats) -> None:
        lists = pa.FixedSizeListArray.from_arrays(rows.ravel().astype(dtype), rows.shape[1])
        pq.write_table(pa.table({"vector": lists}), path, **options)

    return write


def converted(path: Path, rows: Floats) -> None:
    np.save(path.with_name("source.npy"), rows)
    run_command(["anear", "convert", str(path.with_name("source.npy")), "-o", str(path)])


def text(first: bytes, delimiter: bytes) -> Writer:
    """NumPy would take minutes to print these."""

    def write(path: Path, rows: Floats) -> None:
        converted(path.with_name("source.jsonl"), rows)
        with path.with_name("source.jsonl").open("rb") as lines, path.open("wb") as out:
            out.writelines(first + line[11:-13].replace(b",", delimiter) + b"\n" for line in lines)

    return write


def sparse(path: Path, rows: Floats) -> None:
    terms = np.tile(np.arange(rows.shape[1], dtype=np.int32) * 7, len(rows))
    sp.save_npz(
        path,
        sp.csr_matrix((rows.ravel(), terms, np.arange(0, rows.size + 1, rows.shape[1]))),
        compressed=False,
    )


def by_arrow(path: Path) -> Any:
    lists = pq.read_table(path)["vector"].combine_chunks()
    return lists.flatten().to_numpy().astype(np.float32, copy=False).reshape(len(lists), -1)


def by_words(path: Path) -> Any:
    frame = pd.read_csv(path, sep=" ", header=None, index_col=0, quoting=3)
    return frame.to_numpy(np.float32)


# The usual reader's name, whether the format is text, how to write it, and that reader.
FORMATS: dict[str, tuple[str, bool, Writer, Callable[[Path], Any]]] = {
    "f32.npy": ("NumPy", False, np.save, np.load),
    "f16.npy": (
        "NumPy",
        False,
        lambda path, rows: np.save(path, rows.astype("f2")),
        lambda path: np.load(path).astype("f4"),
    ),
    "stored.npz": ("NumPy", False, np.savez, lambda path: np.load(path)["arr_0"]),
    "deflate.npz": ("NumPy", False, np.savez_compressed, lambda path: np.load(path)["arr_0"]),
    "sparse.npz": ("SciPy", False, sparse, sp.load_npz),
    "a.safetensors": (
        "safetensors",
        False,
        lambda path, rows: safetensors.numpy.save_file({"a": rows}, path),
        safetensors.numpy.load_file,
    ),
    "plain.hdf5": ("h5py", False, hdf5(), lambda path: h5py.File(path)["train"][:]),
    "gzip.hdf5": (
        "h5py",
        False,
        hdf5(compression="gzip", compression_opts=1),
        lambda path: h5py.File(path)["train"][:],
    ),
    "f32.parquet": ("pyarrow", False, parquet("f4"), by_arrow),
    "f64-groups.parquet": (
        "pyarrow",
        False,
        parquet("f8", row_group_size=50_000, compression="zstd"),
        by_arrow,
    ),
    "a.fvecs": (
        "NumPy",
        False,
        converted,
        lambda path: (values := np.fromfile(path, "f4")).reshape(-1, 1 + values.view("i4")[0])[:, 1:].copy(),
    ),
    "a.fbin": ("NumPy", False, converted, lambda path: np.fromfile(path, "f4", offset=8)),
    "a.jsonl": (
        "json",
        True,
        converted,
        lambda path: np.array([np.float32(json.loads(line)["vector"]) for line in path.open()]),
    ),
    "a.csv": (
        "pandas",
        True,
        text(b"", b","),
        lambda path: pd.read_csv(path, header=None, dtype=np.float32).to_numpy(),
    ),
    "glove.txt": ("pandas", True, text(b"word ", b" "), by_words),
}


def memory(name: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(name)[1].split()[0])


def measure(path: Path, is_ours: bool) -> tuple[float, int]:
    before, start = memory("VmRSS:"), time.perf_counter()
    _kept = anear.read(path) if is_ours else FORMATS[path.name][3](path)
    return time.perf_counter() - start, memory("VmHWM:") - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=FORMATS, help=", ".join(FORMATS))
    parser.add_argument("--rows", type=int, default=1_000_000, help="of 256 values, or of 64 as text")
    arguments = parser.parse_args()
    every = np.random.default_rng(0).standard_normal((arguments.rows, 256), np.float32)
    print(
        "| File | MB | anear, s | Memory | Usual reader | Its s | Its memory |\n|---|--:|--:|--:|---|--:|--:|"
    )
    for name in arguments.formats:
        peer, is_text, write, _ = FORMATS[name]
        rows = every[:, :64].copy() if is_text else every
        with (
            tempfile.TemporaryDirectory() as folder,
            multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
        ):
            write(path := Path(folder, name), rows)
            runs = [
                [pool.apply(measure, (path, ours)) for ours in (True, False)]
                for _ in range(1 if is_text else ROUNDS)
            ]
            size = rows.nbytes * (2 if write is sparse else 1)
            ours, theirs = (
                f"{seconds:.2f} | {peak / size:.2f}×" for seconds, peak in map(min, zip(*runs, strict=True))
            )
            print(f"| `{name}` | {path.stat().st_size / 1e6:,.0f} | {ours} | {peer} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
