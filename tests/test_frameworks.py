"""The outside suites of LangChain and scikit-learn, and what they leave untested."""

import datetime
import importlib
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_tests.integration_tests import VectorStoreIntegrationTests
from sklearn import neighbors
from sklearn.manifold import TSNE, trustworthiness
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import anear
from anear.langchain import AnearVectorStore
from anear.sklearn import KNeighborsTransformer
from oracle import embeddings, true_scores

EMBEDDING = DeterministicFakeEmbedding(size=8)


class TestLangChainsOwnSuite(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self):
        return AnearVectorStore(self.get_embeddings())


def test_a_store_keeps_any_json_metadata_in_one_file(tmp_path):
    metadatas = [
        {"page": 1, "day": datetime.date(2024, 5, 31), "tags": ["a", "b"], "_text": "own", "$ref": 1},
        {"page": "iv", "box": {"x": [1, 2]}, "tags": [], "none": None, "mixed": [1, "a"]},
        {"page": np.float64(3.5), "count": np.int64(2)},
    ]
    texts = ["fig\0", "", "=lime"]
    AnearVectorStore.from_texts(texts, EMBEDDING, metadatas, ids=["a", "b", "c"]).save(tmp_path / "store")
    store = AnearVectorStore.load(tmp_path / "store", EMBEDDING)
    documents = [
        Document(text, id=name, metadata=meta)
        for text, name, meta in zip(texts, "abc", metadatas, strict=True)
    ]
    assert store.get_by_ids(["a", "b", "c"]) == documents
    assert store.similarity_search("", filter={"page": {"$gt": 2}}) == documents[2:]
    assert store.delete(filter={"tags": {"$contains": "a"}}) and store.get_by_ids(["a"]) == []
    with pytest.raises(anear.ArgumentError, match="the metadata odd cannot be stored"):
        store.add_texts(["plum"], [{"odd": object()}])


@pytest.mark.parametrize("metric", ["cosine", "l2"])
def test_a_store_ranks_and_retrieves(metric):
    texts = [f"text {number}" for number in range(40)]
    store = AnearVectorStore.from_texts([*texts, "text 7"], EMBEDDING, metric=metric)
    true = true_scores(EMBEDDING.embed_documents(texts), [EMBEDDING.embed_query("text 3")], metric)[0]
    found = store.similarity_search_with_score("text 3", k=2)
    assert [document.page_content for document, _ in found] == [texts[at] for at in np.argsort(-true)[:2]]
    np.testing.assert_allclose([score for _, score in found], np.sort(true)[:-3:-1], atol=1e-5)
    near = store.as_retriever(
        search_type="similarity_score_threshold", search_kwargs={"score_threshold": 0.99}
    )
    assert [document.page_content for document in near.invoke("text 7")] == ["text 7"] * 2
    varied = store.max_marginal_relevance_search("text 7", k=3, lambda_mult=0.3)
    assert [document.page_content for document in varied].count("text 7") == 1


@parametrize_with_checks(
    [KNeighborsTransformer(), KNeighborsTransformer(mode="connectivity", metric="cosine")]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_graph_is_that_of_scikit_learn(metric, mode):
    rows, queries = embeddings(200), embeddings(30, seed=1)
    ours, theirs = (
        kind(n_neighbors=7, mode=mode, metric=metric).fit(rows).transform(queries)
        for kind in (KNeighborsTransformer, neighbors.KNeighborsTransformer)
    )
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data, rtol=1e-4)


def test_the_graph_feeds_t_sne():
    rows = embeddings(1200, rank=2)
    t_sne = TSNE(metric="precomputed", perplexity=10, init="random", max_iter=300, random_state=0)
    points = make_pipeline(KNeighborsTransformer(n_neighbors=31), t_sne).fit_transform(rows)
    assert trustworthiness(rows, points) > 0.98


@pytest.mark.parametrize("harness", ["ann-benchmarks", "vibe"])
def test_the_benchmark_module_runs_as_its_harness_would_run_it(harness, tmp_path, monkeypatch, queries):
    folder, package = Path(__file__).parents[1] / "bench/harnesses", tmp_path / harness.replace("-", "_")
    shutil.copytree(folder, package / "algorithms/anear")
    (package / "algorithms/base").mkdir()
    (package / "algorithms/base/module.py").write_text("class BaseANN: pass")
    monkeypatch.syspath_prepend(tmp_path)
    config, rows = (
        yaml.safe_load((folder / f"{harness}.yml").read_text())["float"]["any"][0],
        embeddings(3000),
    )
    algorithm = getattr(importlib.import_module(f"{config['module']}.module"), config["constructor"])(
        "euclidean"
    )
    algorithm.fit_ood(rows, queries, None) if harness == "vibe" else algorithm.fit(rows)
    algorithm.set_query_arguments(8)
    algorithm.batch_query(queries[:5], 10)
    truth = np.argsort(-true_scores(rows, queries[:5], "l2"))[:, :10]
    np.testing.assert_array_equal(algorithm.get_batch_results(), truth)
    np.testing.assert_array_equal(algorithm.query(queries[0], 10), truth[0])
