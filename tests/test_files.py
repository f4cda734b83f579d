import os
import pickle
import resource

import pytest

import anear
from oracle import assert_same


@pytest.mark.parametrize("options", [{}, {"mmap": True}, {"mmap": True, "verify": False}])
def test_a_loaded_index_is_the_same(index, queries, tmp_path, options):
    path = tmp_path / "индекс 索引.anear"
    index.save(path)
    loaded = anear.load(str(path), **options)
    assert_same(loaded.search(queries), index.search(queries))
    assert loaded.info() == index.info()
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_pickling(index, queries):
    assert_same(pickle.loads(pickle.dumps(index)).search(queries), index.search(queries))


def test_readers_outlive_a_save_over_their_file(index, queries, tmp_path):
    index.save(tmp_path / "index")
    mapped = anear.load(tmp_path / "index", mmap=True)
    anear.build(queries).save(tmp_path / "index")
    assert_same(mapped.search(queries), index.search(queries))
    assert len(anear.load(tmp_path / "index")) == len(queries)


def test_a_full_disk_keeps_the_old_file(index, queries, tmp_path):
    anear.build(queries).save(tmp_path / "index")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(anear.FileError, match="index"):
            index.save(tmp_path / "index")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(anear.load(tmp_path / "index")) == len(queries)
    assert os.listdir(tmp_path) == ["index"]


def test_a_save_follows_links_and_keeps_permissions(index, queries, tmp_path):
    (tmp_path / "link").symlink_to("target")
    anear.build(queries).save(tmp_path / "link")
    (tmp_path / "plain").touch()
    assert (tmp_path / "target").stat().st_mode == (tmp_path / "plain").stat().st_mode
    (tmp_path / "target").chmod(0o600)
    index.save(tmp_path / "link")
    assert len(anear.load(tmp_path / "target")) == len(index)
    assert (tmp_path / "target").stat().st_mode & 0o777 == 0o600


def test_paths_that_cannot_be_used(index, tmp_path):
    with pytest.raises(FileNotFoundError, match="missing") as raised:
        anear.load(tmp_path / "missing")
    assert isinstance(raised.value, anear.Error)
    with pytest.raises(FileNotFoundError, match="missing"):
        index.save(tmp_path / "missing" / "index")
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        for use in (index.save, anear.load):
            with pytest.raises(anear.Error, match="not a regular file"):
                use(path)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: b"", "not an anear index"),
        (lambda whole: b"\x93NUMPY" + whole, "not an anear index"),
        (lambda whole: whole[:8] + b"\2" + whole[9:], "has format 2"),
        (lambda whole: whole[:-1], "cut short at byte"),
        (
            lambda whole: whole[:50_000] + bytes(100) + whole[50_100:],
            r"section .* is damaged within bytes \d+",
        ),
    ],
)
def test_damage_is_named(index, tmp_path, damage, message, mmap):
    path = tmp_path / "index"
    index.save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(anear.FormatError, match=message):
        anear.load(path, mmap=mmap)
