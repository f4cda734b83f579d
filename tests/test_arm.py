"""Files pass between x86-64 and Arm. `scripts/test-arm` builds the command that these tests emulate."""

import json
import os
import subprocess

import numpy as np
import pytest
import scipy.sparse as sp

import anear
from oracle import documents, embeddings, passages, recall, true_scores

pytestmark = pytest.mark.skipif("ANEAR_ARM" not in os.environ, reason="run by scripts/test-arm")
# The first has no dot products.
CPUS = {"cortex-a72": "neon", "neoverse-n1": "neon-dotprod"}


def on_arm(cpu, *arguments):
    command = ["qemu-aarch64", "-cpu", cpu, os.environ["ANEAR_ARM"], *map(str, arguments)]
    return [
        json.loads(line)
        for line in subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    ]


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(
    "spec",
    ["auto", "hnsw/rabitq(1) > f16", "ivf/pq(bits=4) > i8", "flat/pq", "flat/i4 > bf16", "sparse", "tokens"],
)
def test_a_file_from_x86_finds_the_same_on_arm(cpu, spec, tmp_path):
    if spec == "sparse":
        index, path = anear.build(documents(3000)), tmp_path / "queries.npz"
        sp.save_npz(path, documents(100, seed=1))
    elif spec == "tokens":
        index, path = anear.build(passages(600)), tmp_path / "queries.npy"
        np.save(path, [np.resize(query, (6, 24)) for query in passages(100, seed=1)])
    else:
        index, path = anear.build(embeddings(5000), spec=spec), tmp_path / "queries.npy"
        np.save(path, embeddings(100, seed=1))
    index.save(tmp_path / "index")
    assert on_arm(cpu, "info", tmp_path / "index")[0]["simd"] == CPUS[cpu]
    here, there = index.search(path), on_arm(cpu, "search", tmp_path / "index", path)
    assert (
        sum(len(set(ours.ids) & set(theirs["ids"])) for ours, theirs in zip(here, there, strict=True)) >= 995
    )


@pytest.mark.parametrize("cpu", CPUS)
def test_a_file_from_arm_has_its_recall_on_x86(cpu, queries, tmp_path):
    np.save(tmp_path / "rows.npy", rows := embeddings(4000))
    on_arm(cpu, "build", tmp_path / "rows.npy", "--spec", "fused/i8 > residual/i8", "-o", tmp_path / "index")
    assert (
        recall(anear.load(tmp_path / "index").search(queries), true_scores(rows, queries, "cosine")) >= 0.94
    )
