"""Files that other libraries wrote give what their arrays give."""

import datetime
import decimal
import gzip
import json
import struct

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy

import anear
from oracle import documents, embeddings, passages
from test_command import lines, run, write_vecs

ROWS = embeddings(300, 20)
NAMES = [f"doc-{row}" for row in range(len(ROWS))]
YEARS = (2000 + np.arange(len(ROWS)) % 20).tolist()
FRAME = pd.DataFrame({"id": NAMES, "embedding": ROWS.astype(float).tolist(), "year": YEARS})
WIDE = pd.concat([FRAME[["id", "year"]], pd.DataFrame(ROWS).add_prefix("dim_")], axis=1)
CLEAN = "id,x1,x2,x3,price\na,0.5,-1.25,2,1.5\nb,3,0.125,-4,2\nc,1.5,6,7.75,3\n"


def hdf5(rows=ROWS, name="vectors", libver=None, userblock_size=None, **options):
    def write(path):
        with h5py.File(path, "w", libver=libver, userblock_size=userblock_size) as file:
            file.create_dataset(name, data=rows, **options)

    return write


def counted(path, rows):
    path.write_bytes(np.uint32(rows.shape).tobytes() + rows.tobytes())


def words(path, header=""):
    path.write_text(
        header
        + "".join(f"{name} {' '.join(map(str, row))} \n" for name, row in zip(NAMES, ROWS, strict=True))
    )


def binary_words(path):
    rows = (name.encode() + b" " + row.tobytes() + b"\n" for name, row in zip(NAMES, ROWS, strict=True))
    path.write_bytes(b"300 20\n" + b"".join(rows))


def labelled_hdf5(path):
    with h5py.File(path, "w") as file:
        file["vectors"], file["id"], file["year"] = ROWS, NAMES, YEARS


def parquet(column, **options):
    return lambda path: pq.write_table(pa.table({"v": column}), path, **options)


FIXED = pa.FixedSizeListArray.from_arrays(pa.array(ROWS.ravel()), 20)
PLAIN = {
    "a.npz": lambda path: np.savez(path, ROWS),
    "b.npz": lambda path: np.savez_compressed(
        path, x=np.asfortranarray(ROWS.astype(">f8")), near=np.ones((3, 2), int)
    ),
    "a.safetensors": lambda path: safetensors.numpy.save_file({"a": np.zeros(3), "weight": ROWS}, path),
    "a.hdf5": hdf5(),
    "b.h5": hdf5(
        ROWS.astype(">f8"), "group/inner", chunks=(7, 6), compression="gzip", shuffle=True, fletcher32=True
    ),
    "c.h5": hdf5(compression="lzf", shuffle=True, libver="latest", maxshape=(None, 20)),
    "userblock.h5": hdf5(ROWS.astype(">f8"), userblock_size=512),
    "a.fbin": lambda path: counted(path, ROWS),
    "a.fvecs": lambda path: write_vecs(path, ROWS),
    "a.parquet": parquet(FIXED, compression="zstd", row_group_size=64),
    "b.parquet": parquet(
        pa.array(ROWS.tolist(), pa.large_list(pa.float64())), compression="gzip", data_page_size=99
    ),
    "c.parquet": parquet(
        FIXED, compression="lz4", data_page_version="2.0", use_dictionary=False, use_byte_stream_split=True
    ),
    "d.parquet": lambda path: (
        pd.DataFrame(ROWS).rename(columns=str).to_parquet(path, index=True, row_group_size=70)
    ),
    "a.csv": lambda path: np.savetxt(path, ROWS, delimiter=","),
    "j.csv": lambda path: np.savetxt(
        path, ROWS, delimiter=",", header=",".join(f"e{at}" for at in range(20))
    ),
    "b.csv": lambda path: pd.DataFrame(ROWS).to_csv(path),
    "c.csv": lambda path: pd.DataFrame(ROWS).to_csv(path, index=False, sep=";", decimal=","),
    "d.csv": lambda path: pd.DataFrame(ROWS).to_csv(path, index=False, header=False, sep=";", decimal=","),
    "a.tsv": lambda path: np.savetxt(path, ROWS, delimiter="\t"),
    "a.txt": lambda path: np.savetxt(path, ROWS),
}
NAMED = {
    "glove.txt": words,
    "a.vec": lambda path: words(path, "300 20\n"),
    "a.bin": binary_words,
    "e.csv": lambda path: WIDE.drop(columns="year").to_csv(path, index=False, header=False),
    "f.csv": lambda path: pd.DataFrame(ROWS, NAMES).to_csv(path),
    "i.parquet": lambda path: FRAME.drop(columns="year").set_index("id").rename_axis("name").to_parquet(path),
    "e.h5": lambda path: h5py.File(path, "w").update(
        {"data/v": ROWS, "data/ids": [[name] for name in NAMES]}
    ),
    "e.parquet": lambda path: FRAME.drop(columns="year").set_index("id").rename_axis(None).to_parquet(path),
}
LABELLED = {
    "c.npz": lambda path: np.savez(path, vectors=ROWS, ids=NAMES, year=YEARS),
    "d.hdf5": labelled_hdf5,
    "f.parquet": FRAME.to_parquet,
    "g.parquet": lambda path: pl.DataFrame({"id": NAMES, "v": ROWS, "year": YEARS}).write_parquet(path),
    "h.parquet": WIDE.to_parquet,
    "g.csv": FRAME.to_csv,
    "h.csv.gz": WIDE.to_csv,
    "i.csv": lambda path: FRAME.assign(embedding=[str(list(row)) for row in ROWS]).to_csv(path, index=False),
    "b.tsv": lambda path: FRAME.to_csv(path, sep="\t", encoding="utf-16", index=False),
    "a.jsonl": lambda path: path.write_text("\n".join(map(json.dumps, FRAME.to_dict("records")))),
    "b.jsonl.gz": lambda path: path.write_bytes(
        gzip.compress("\r\n".join(map(json.dumps, FRAME.to_dict("records"))).encode())
    ),
}
WRITERS = PLAIN | NAMED | LABELLED


def saved(index, path):
    index.save(path)
    return path.read_bytes()


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_gives_the_same_index_as_its_array(name, tmp_path):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(anear.read(tmp_path / name).vectors, ROWS)
    expected = anear.build(
        ROWS, ids=None if name in PLAIN else NAMES, meta={"year": YEARS} if name in LABELLED else None
    )
    assert saved(anear.build(str(tmp_path / name)), tmp_path / "ours") == saved(expected, tmp_path / "theirs")


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith((".csv", ".tsv", ".txt"))])
def test_a_cut_file_is_refused(name, tmp_path):
    WRITERS[name](tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) * 2 // 3 + 1])
    with pytest.raises(anear.ArgumentError, match=name):
        anear.read(tmp_path / name)


@pytest.mark.parametrize("dtype", ["f2", ">f2", "f8", "i1", "u1", ">i2", "u2", "i4", "u4", "i8", "u8", "?"])
def test_every_type_is_read_by_value(dtype, tmp_path):
    rows = (ROWS * 20 if "u" not in dtype else abs(ROWS * 20)).astype(dtype)
    native = rows.astype(rows.dtype.newbyteorder("="))
    np.savez(tmp_path / "a.npz", rows)
    hdf5(rows)(tmp_path / "a.h5")
    safetensors.numpy.save_file({"rows": native}, tmp_path / "a.safetensors")
    if dtype != "?":
        parquet(pa.FixedSizeListArray.from_arrays(pa.array(native.ravel()), 20))(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(anear.read(path).vectors, rows, err_msg=path.name)


def test_every_half_float_is_read_by_value(tmp_path):
    bits = np.arange(1 << 16, dtype=np.uint16).reshape(256, 256)
    np.save(tmp_path / "a.npy", bits.view(np.float16))
    np.testing.assert_array_equal(anear.read(tmp_path / "a.npy").vectors, bits.view(np.float16))
    header = json.dumps(
        {"x": {"dtype": "BF16", "shape": [256, 256], "data_offsets": [0, bits.nbytes]}}
    ).encode()
    (tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bits.tobytes())
    np.testing.assert_array_equal(
        anear.read(tmp_path / "a.safetensors").vectors, (bits.astype("u4") << 16).view("f4")
    )


def test_large_files_are_read_in_parts(tmp_path):
    rows = np.random.default_rng(0).normal(size=(5003, 1001)).astype(np.float32)
    np.save(tmp_path / "a.npy", rows)
    np.save(tmp_path / "b.npy", np.asfortranarray(rows))
    write_vecs(tmp_path / "a.fvecs", rows)
    hdf5(rows, chunks=(300, 500))(tmp_path / "a.h5")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(anear.read(path).vectors, rows)


def test_parquets_types_become_metadata(tmp_path):
    moment = datetime.datetime(2024, 5, 31, 12, 30, 1, 5)
    records = [
        {
            "flag": True,
            "big": 2**64 - 1,
            "day": moment.date(),
            "time": moment,
            "tags": ["a", "b"],
            "price": 1.25,
        },
        {"tags": [], "at": moment.replace(tzinfo=datetime.UTC), "box.x": 3, "kind": "fig"},
        {},
    ]
    types = {"big": pa.uint64(), "time": pa.timestamp("ns"), "at": pa.timestamp("us", "Asia/Tokyo")}
    names = ["flag", "big", "day", "time", "tags", "at"]
    table = {name: pa.array([record.get(name) for record in records], types.get(name)) for name in names}
    table |= {
        "price": [decimal.Decimal("1.25"), None, None],
        "box": [None, {"x": 3}, None],
        "v": ROWS[:3].tolist(),
    }
    table |= {"metadata": [None, {"kind": "fig"}, None], "nothing": [None] * 3}
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    assert anear.read(tmp_path / "a.parquet").meta == records

    pq.write_table(pa.table(table | {"image": [b"\0"] * 3}), tmp_path / "a.parquet")
    with pytest.raises(anear.ArgumentError, match=r'"image": its type cannot be metadata.*meta_columns'):
        anear.read(tmp_path / "a.parquet")
    assert anear.read(tmp_path / "a.parquet", meta_columns=["flag"]).meta == [{"flag": True}, {}, {}]


def test_parquet_holds_tokens_and_texts(tmp_path):
    rows = [*passages(5), np.zeros((0, 24), np.float32), *passages(3, seed=1)]
    pq.write_table(
        pa.table({"tokens": [row.tolist() for row in rows], "title": list("abcdefghi")}),
        tmp_path / "a.parquet",
    )
    for found, row in zip(anear.read(tmp_path / "a.parquet").vectors, rows, strict=True):
        np.testing.assert_array_equal(found, row)
    assert anear.read(tmp_path / "a.parquet", column="title").vectors == list("abcdefghi")


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.jsonl", "a.npz"])
def test_several_plausible_vectors_are_listed(name, tmp_path):
    path, frame = tmp_path / name, pd.DataFrame({"small": ROWS[:, :3].tolist(), "large": ROWS.tolist()})
    {
        "a.parquet": frame.to_parquet,
        "a.csv": frame.to_csv,
        "a.jsonl": lambda path: path.write_text("\n".join(map(json.dumps, frame.to_dict("records")))),
        "a.npz": lambda path: np.savez(path, small=ROWS[:, :3], large=ROWS),
    }[name](path)
    with pytest.raises(anear.ArgumentError, match=r'any of "small".*"large".*choose with column'):
        anear.build(path)
    with pytest.raises(anear.ArgumentError, match=r'no (column |array )?"medium"'):
        anear.read(path, column="medium")
    chosen = anear.read(path, column="large")
    np.testing.assert_array_equal(chosen.vectors, ROWS)
    assert chosen.meta[0] == {} and len(anear.build(chosen)) == len(ROWS)
    lines(tmp_path, f"build {name} --column small -o index")
    assert anear.load(tmp_path / "index").info()["dimension"] == 3


def test_a_benchmarks_file_serves_for_rows_queries_and_truth(tmp_path):
    queries = embeddings(7, 20, seed=1)
    truth = np.argsort(((queries[:, None] - ROWS) ** 2).sum(axis=2))[:, :10].astype(np.int32)
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["train"], file["test"], file["neighbors"], file["distances"] = ROWS, queries, truth, truth * 0.5
        file.attrs["distance"] = "euclidean"
    (tmp_path / "a.ibin").write_bytes(
        np.uint32(truth.shape).tobytes() + truth.tobytes() + np.float32(truth).tobytes()
    )
    np.testing.assert_array_equal(anear.build(tmp_path / "a.hdf5").search(tmp_path / "a.hdf5").ids, truth)
    lines(tmp_path, "build a.hdf5 -o index")
    for name in "a.hdf5", "a.ibin":
        assert json.loads(lines(tmp_path, f"eval index a.hdf5 --truth {name} --effort 1")[0])["recall"] == 1


def test_several_files_follow_each_other(tmp_path):
    FRAME[:100].to_parquet(tmp_path / "a.parquet")
    WIDE[100:250].drop(columns="year").to_csv(tmp_path / "b.csv")
    FRAME[250:].to_csv(tmp_path / "c.csv")
    paths, years = sorted(tmp_path.iterdir()), [*YEARS[:100], *[None] * 150, *YEARS[250:]]
    for index in (
        anear.build(paths, spec="flat/f32", metric="l2"),
        anear.build(anear.read(list(map(str, paths[:2]))), spec="flat/f32", metric="l2"),
    ):
        index.upsert(paths[2])
        found = index.get(NAMES)
        np.testing.assert_array_equal(found.vectors, ROWS)
        assert [record.get("year") for record in found.meta] == years
    lines(tmp_path, "build a.parquet b.csv c.csv -o index")
    assert anear.load(tmp_path / "index").ids().tolist() == NAMES

    np.save(tmp_path / "d.npy", ROWS)
    np.save(tmp_path / "e.npy", ROWS[:, :3])
    for names, cause in (
        (["a.parquet", "d.npy"], "d.npy: only some"),
        (["d.npy", "e.npy"], "e.npy: its dimension is 3"),
    ):
        with pytest.raises(anear.ArgumentError, match=cause):
            anear.read(tmp_path / name for name in names)
    with pytest.raises(FileNotFoundError):
        anear.build([tmp_path / "missing-1.npy", tmp_path / "missing-2.npy"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN + "d,1,2\n", "row 3: it has 3 cells, where 5 are needed"),
        ("a.csv", "0.5,1.5\n1.5,2.5,3.5\n1.5,2.5,3.5\n", "row 0: it has 2 cells"),
        ("a.csv", CLEAN.replace("0.125", "n/a"), 'row 1: its vector holds "n/a"'),
        ("a.csv", CLEAN.replace("0.125", ""), "row 1: value 2 of its vector is missing"),
        ("a.csv", 'v\n"[1.5, 2]"\n"[1.5, 2, 3]"', "row 1: its vector has 3 values, but the first has 2"),
        ("a.csv", "id,v\na,[0.1 0.2 ... 0.3 0.4]", r"row 0: its vector was printed with \.\.\."),
        ("a.csv", CLEAN.replace("7.75", '"1,200"'), 'row 2: "1,200" has another decimal mark'),
        ("a.csv", "x1;x2\n0,5;1.200", 'row 0: "1.200" has another decimal mark'),
        ("a.csv", CLEAN.replace("b,", '"b,'), "line 3 opens a quote"),
        ("a.csv", "a,0.1\nb,0.5,0.5,0.1\nc,0.3,0.7,0.1", "a title or a row that lacks its values"),
        ("a.csv", "a,NA,NA\nb,0.5,0.5\nc,0.3,0.7", 'row 0: its vector holds "NA"'),
        ("a.csv", "text,label1,label2\nfig,0,1", 'any of "label" with a number, "text"'),
        ("a.csv", "height,weight,age,score1,score2\n1.5,60.5,30,1,2", "not clear which"),
        ("a.jsonl", '{"text": "a", "v": null}\n{"text": "b", "v": [0.5]}', 'line 2: it has a "v"'),
        ("a.csv", "0,1,2\n5,3,4", "may be a header or a vector"),
        ("a.csv", "x,y,year\n0.5,1.5,2020", 'not clear which of "x", "y", "year"'),
        ("a.csv", "name,colour\nfig,red", 'no vectors, only "name", "colour"'),
        ("a.csv", "id,x1,x2\ncaf\xe9,1.5,2".encode("latin-1"), "line 2 is not UTF-8"),
        ("a.vec", "3 2\na 0.5 1\nb 0.5 1\n", "promises 3 rows, but 2 follow"),
        ("a.txt", "a 0.5 1\nb 0.5 1\nc 0.5\n", "line 3: its vector has 1 values"),
        ("a.fbin", np.uint32([2**31, 999]).tobytes(), "cut short"),
        ("a.fbin", np.uint32([1, 1, 0, 0]).tobytes(), "4 bytes follow"),
        ("a.bin", b"1000000000 300\n", "cut short"),
        ("a.safetensors", struct.pack("<Q", 2**62), "its header claims"),
        ("a.pkl", b"", "expected one of"),
    ],
)
def test_bad_files_are_named_with_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(anear.ArgumentError, match=f"{name}: .*{message}"):
        anear.read(tmp_path / name)


def test_bad_columns_and_archives_are_named(tmp_path):
    for column, message in (
        ([[1.0, 2], [3.0]], "row 1 has 1 values"),
        ([[1.0], None], "row 1 lacks"),
        ([[1.0, None]], "row 0 lacks"),
    ):
        parquet(column)(tmp_path / "a.parquet")
        with pytest.raises(anear.ArgumentError, match=message):
            anear.read(tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", vectors=ROWS, ids=np.array(NAMES, object))
    with pytest.raises(anear.ArgumentError, match=r'"ids".*pickled'):
        anear.read(tmp_path / "a.npz")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("train", (10**9, 999), "f4", chunks=True)
    with pytest.raises(anear.ArgumentError, match="cut short"):
        anear.read(tmp_path / "a.h5")


@pytest.mark.parametrize("extension", ["npy", "fvecs", "fbin", "jsonl", "csv", "tsv"])
def test_conversion_loses_nothing_unless_told_to(extension, tmp_path):
    texts = ["=cmd|' /C calc'!A0", "+1", "'@sum", 'a "b",\tc\nd', "-x", "plain"] * 50
    FRAME.assign(id=[f"={name}" for name in NAMES], note=texts).to_parquet(tmp_path / "a.parquet")
    done, before = run(tmp_path, f"convert a.parquet -o b.{extension}"), anear.read(tmp_path / "a.parquet")
    if extension in ("npy", "fvecs", "fbin"):
        assert "cannot hold ids or metadata" in done.stderr
        lines(tmp_path, f"convert a.parquet -o b.{extension} --vectors-only")
    after = anear.read(tmp_path / f"b.{extension}")
    np.testing.assert_array_equal(after.vectors, ROWS)
    if done.returncode == 0:
        assert (after.ids.tolist(), after.meta) == (before.ids.tolist(), before.meta)
    if extension == "csv":
        assert not pd.read_csv(tmp_path / "b.csv")[["id", "note"]].stack().str.match("[=+@-]").any()


def test_other_kinds_and_indexes_are_converted(tmp_path):
    sparse = anear.build(documents(30), spec="flat/f32")
    sparse.save(tmp_path / "a.anear")
    for line in "a.anear -o b.csr", "b.csr -o c.bin":
        lines(tmp_path, f"convert {line}")
    assert anear.read(tmp_path / "c.bin").vectors == sparse.get(range(30)).vectors
    counted(tmp_path / "a.i8bin", np.int8([[-1, 2]]))
    lines(tmp_path, "convert a.i8bin -o d.npy")
    assert np.load(tmp_path / "d.npy").dtype == np.int8 and np.load(tmp_path / "d.npy").tolist() == [[-1, 2]]
    assert "cannot hold rows of this kind" in run(tmp_path, "convert a.i8bin -o e.u8bin").stderr
    assert "one of the inputs" in run(tmp_path, "convert d.npy -o d.npy").stderr


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell"])
def test_completions_know_the_commands(shell, tmp_path):
    script = "\n".join(lines(tmp_path, f"completions {shell}"))
    assert "convert" in script and "sample-queries" in script
