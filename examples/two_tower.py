"""Two-tower search: documents are embedded and indexed once, and each question is embedded as it is asked.

    python examples/two_tower.py index docs.csv -o docs.anear --questions asked.txt
    python examples/two_tower.py ask docs.anear "How do I undo a commit?" --where '{"year": {"$gte": 2024}}'

The documents are a table or JSON Lines with a `text`, and any `id` and metadata. Both towers are all-MiniLM-L6-v2 here.
"""

import argparse
import json
from pathlib import Path

import anear
from semantic_search import Embedder


def index(arguments: argparse.Namespace) -> None:
    documents, embed = anear.read(arguments.documents, column="text"), Embedder()
    texts = documents.vectors
    # Questions are unlike documents, so the index is calibrated on real ones.
    samples = embed(anear.read(arguments.questions, column="text").vectors) if arguments.questions else None
    meta = [record | {"text": text} for record, text in zip(documents.meta, texts, strict=True)]
    built = anear.build(embed(texts), ids=documents.ids, meta=meta, sample_queries=samples)
    built.save(arguments.output)
    print(f"{len(built):,} documents as {built.info()['spec']}")


def ask(arguments: argparse.Namespace) -> None:
    # Mapping the file lets every process that serves it share one copy.
    served = anear.load(arguments.index, mmap=True)
    hits = served.search(Embedder()([arguments.question])[0], k=5, where=arguments.where)
    for name, score, record in zip(hits.ids, hits.scores, hits.meta, strict=True):
        print(f"{score:.2f}  {name}  {record['text']!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    offline, online = commands.add_parser("index"), commands.add_parser("ask")
    offline.add_argument("documents", type=Path, nargs="+")
    offline.add_argument("-o", "--output", type=Path, required=True)
    offline.add_argument("--questions", type=Path, help="a few hundred that were asked, one on each line")
    offline.set_defaults(run=index)
    online.add_argument("index", type=Path)
    online.add_argument("question")
    online.add_argument("--where", type=json.loads, help="a filter on the metadata")
    online.set_defaults(run=ask)
    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except anear.Error as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
