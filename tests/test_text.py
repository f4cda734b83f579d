"""BM25, against a plain implementation."""

import functools
import math
import pickle
from collections import Counter

import numpy as np
import pytest

import anear
from oracle import assert_same


def sentences(count, longest, seed):
    random = np.random.default_rng(seed)
    return [
        " ".join(f"w{word % 5000}" for word in random.zipf(1.2, random.integers(longest)))
        for _ in range(count)
    ]


TEXTS, QUERIES = sentences(20_000, 40, 0), sentences(100, 9, 1)


@functools.cache
def plain_bm25(k1=1.2, b=0.75):
    counts = [Counter(text.split()) for text in TEXTS]
    lengths = np.array([words.total() for words in counts])
    damping, lists = k1 * (1 - b + b * lengths / lengths.mean()), {}
    for row, words in enumerate(counts):
        for word, count in words.items():
            lists.setdefault(word, []).append((row, count))
    lists = {word: np.array(entries).T for word, entries in lists.items()}

    def scores(query):
        total = np.zeros(len(TEXTS))
        for word in filter(lists.__contains__, query.split()):
            rows, tf = lists[word]
            idf = math.log(1 + (len(TEXTS) - len(rows) + 0.5) / (len(rows) + 0.5))
            total[rows] += idf * tf * (k1 + 1) / (tf + damping[rows])
        return total

    return scores


@pytest.mark.parametrize("options", [{}, {"k1": 0}, {"k1": 2.5, "b": 1}, {"b": 0}])
@pytest.mark.parametrize("k", [1, 10, 3000])
def test_the_same_scores_as_a_plain_implementation(options, k):
    spec = "postings/bm25({})".format(",".join(f"{name}={value}" for name, value in options.items()))
    index, plain = anear.build(TEXTS, spec=spec if options else "auto"), plain_bm25(**options)
    batch = index.search(QUERIES, k)
    for query, hits in zip(QUERIES, batch, strict=True):
        scores = plain(query)
        np.testing.assert_allclose(hits.scores, np.sort(scores[scores > 0])[::-1][:k], rtol=1e-6)
        np.testing.assert_allclose(hits.scores, scores[hits.ids], rtol=1e-6)
        assert len(set(hits.ids)) == len(hits)
        assert_same(hits, index.search(query, k, exact=True))


@pytest.mark.parametrize("share", [0.001, 0.01, 0.1, 0.4, 0.9])
def test_a_filter_gives_the_best_of_the_rows_it_allows(share):
    index, plain = anear.build(TEXTS), plain_bm25()
    allowed = np.flatnonzero(np.random.default_rng(2).random(len(TEXTS)) < share)
    for query in QUERIES[:40]:
        scores = plain(query)
        best = -np.sort(-scores[allowed][scores[allowed] > 0])
        for k in (1, 10, 300):
            hits = index.search(query, k, allow=allowed)
            np.testing.assert_allclose(hits.scores, best[:k], rtol=1e-6)
            np.testing.assert_allclose(hits.scores, scores[hits.ids], rtol=1e-6)
            assert np.isin(hits.ids, allowed).all()


def test_saved_rebuilt_and_at_any_thread_count(tmp_path):
    index = anear.build(TEXTS)
    assert (index.info()["kind"], index.info()["recall"]) == ("text", 1)
    assert pickle.dumps(anear.build(np.array(TEXTS), threads=1)) == pickle.dumps(index)
    index.save(tmp_path / "index")
    loaded = anear.load(tmp_path / "index", mmap=True)
    assert_same(loaded.search(QUERIES), index.search(QUERIES))
    other = "flat/bm25(k1=2,b=0.3,stemmer=english)"
    assert_same(loaded.rebuild(other).search(QUERIES), anear.build(TEXTS, spec=other).search(QUERIES))


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Hello, World!", "world"),
        ("Die STRASSE", "straße"),
        ("ΟΔΌΣ", "οδός"),
        ("cafe\u0301 noir", "Café"),
        ("don\u2019t", "DON'T"),
        ("ef\ufb01cient", "efficient"),
        ("hy\u00adphen", "hyphen"),
        ("\u2068isolated\u2069", "isolated"),
        ("İstanbul", "istanbul"),
        ("Anear™", "anear"),
        ("error:timeout", "timeout"),
        ("\uff21\uff22\uff23", "abc"),
        ("a\u00a0b\tc\r\nd", "c"),
        ("Привет, мир", "МИР"),
        ("مرحبا بالعالم", "مرحبا"),
        ("नमस्ते दुनिया", "दुनिया"),
        ("我爱北京天安门", "北京"),
        ("東京タワーに行く", "タワー"),
        ("안녕하세요 세계", "세계"),
        ("สวัสดีชาวโลก", "โลก"),
    ],
)
def test_a_word_is_found_however_it_is_typed(text, query):
    index = anear.build(["something else", text, ""])
    assert index.search(query).ids.tolist() == [1]


def test_stemming_and_stop_words(tmp_path):
    texts = ["The runner was running", "the the the", "She runs"]
    assert anear.build(texts).search("run").ids.tolist() == []
    anear.build(texts, spec="postings/bm25(stemmer=english,stopwords=english)").save(tmp_path / "index")
    index = anear.load(tmp_path / "index")
    assert index.search("the run").ids.tolist() == [2, 0]
    assert len(index.search("the")) == 0


@pytest.mark.parametrize(
    ("stemmer", "text", "query"), [("french", "l'homme", "hommes"), ("turkish", "IRMAK", "\u0131rmak")]
)
def test_a_language_reads_its_own_letters(stemmer, text, query):
    assert anear.build(["other", text], spec=f"postings/bm25(stemmer={stemmer})").search(
        query
    ).ids.tolist() == [1]


@pytest.mark.parametrize("language", ["arabic", "german", "greek", "norwegian", "russian", "turkish"])
def test_each_language_has_stop_words(language):
    texts = ["في aber και ikkje и ve"]
    assert anear.build(texts, spec=f"postings/bm25(stopwords={language})").info()["dimension"] == 5


@pytest.mark.parametrize("texts", [[""], ["", "?!"], ["word"], ["word " * 70_000, "other"]])
def test_next_to_nothing_and_much(texts):
    index = pickle.loads(pickle.dumps(anear.build(texts)))
    assert len(index.search("word")) == ("word" in texts[0])
    assert index.search(["", "unknown", "…"], k=1).ids.tolist() == [[-1]] * 3


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ("one text", {}, "a list of rows, not one str"),
        (["a", None], {}, "row 1 of vectors is .*NoneType.*, but row 0 is a string"),
        (["a", "\ud800"], {}, "row 1 of vectors is not valid Unicode"),
        (["a"], {"metric": "cosine"}, "text is ranked by BM25"),
        (["a"], {"spec": "hnsw/bm25"}, "cannot index text rows; use flat, postings"),
        (["a"], {"spec": "postings/f16"}, "cannot store text rows; use bm25"),
        (["a"], {"spec": "postings/bm25 > bm25"}, "no stage can follow"),
        (["a"], {"spec": "postings(1)/bm25"}, "no blocks or neighbours"),
        (["a"], {"spec": "postings/bm25(stemmer=klingon)"}, "stemmer must be one of none, arabic"),
        (["a"], {"spec": "postings/bm25(b=2)"}, "b must be a number from 0 to 1"),
    ],
)
def test_build_refuses(texts, options, message):
    with pytest.raises(anear.ArgumentError, match=message):
        anear.build(texts, **options)
