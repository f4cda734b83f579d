"""One collection's features, through Python."""

import mmap
import os
import time
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import anear
from sweeps.data import METRICS, Array, Data, chosen, count_of
from sweeps.peers import PEERS, Peer
from sweeps.table import Table, Timed, best_of, once

RECALL, K, WITHIN, SINGLE_ADDS = 0.95, 10, 100, 20
EFFORTS = [*(1.3**step for step in range(-6, 16)), 1e9]
SHARES = {"rare": 0.01, "common": 0.5}
MOST_PASS_SECONDS = 0.5

Work = Callable[[], Any]
Pass = tuple[Work, int]
"""Some searches, and how many."""


def atomically(save: Callable[[Path], object], path: Path) -> None:
    """With anear's guarantees: a crash leaves the old file or the new."""
    save(new := path.with_name("new"))
    for step in (new, path.parent):
        os.fsync(descriptor := os.open(step, os.O_RDONLY))
        os.close(descriptor)
        if step == new:
            new.replace(path)


def checked(load: Callable[[Path], object], path: Path) -> None:
    """With anear's guarantee: damage is found."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        zlib.crc32(mapped)
    load(path)


def singly(peer: Peer, each: list[Any], k: int, setting: Any) -> list[Any]:
    return [peer.one(query, k, setting) for query in each]


def cheapest(recall_at: Callable[[float], float]) -> float:
    """The least effort that gives the recall. The last is an exact search."""
    return next(effort for effort in EFFORTS if recall_at(effort) >= RECALL)


class Run:
    def __init__(self, data: Data, folder: Path, table: Table, without: list[str]) -> None:
        self.data, self.folder, self.table = data, folder, table
        self.beside: dict[str, Timed] = {}
        """What stood beside each feature, for the other interfaces."""
        random = np.random.default_rng(0)
        self.meta = {name: random.random(data.count) < share for name, share in SHARES.items()}
        self.ids = random.permutation(data.count)[:WITHIN]
        self.each = [
            (query.indices, query.data) if data.kind == "sparse" else query for query in data.queries
        ]
        self.metric: Any = METRICS[data.kind]
        self.peers: dict[str, Any] = {}
        self.builds: dict[str, float] = {}
        for name, make in {"anear": self.build, **PEERS[data.kind]}.items():
            if name not in without and data.dimension >= getattr(make, "least_dimension", 0):
                for _ in range(1 if data.count > 10_000 else 2):
                    start = time.perf_counter()
                    self.peers[name] = make(data.rows, folder)
                    self.builds[name] = time.perf_counter() - getattr(self.peers[name], "started", start)
        self.index = self.peers.pop("anear")

    def build(self, rows: Any, _: Path) -> anear.Index:
        return anear.build(rows, metric=self.metric, meta=self.meta, progress=False)

    def note(self, feature: str, ours: float, beside: Timed) -> None:
        self.beside[feature] = beside
        self.table.add(self.data.name, "Python", feature, ours, beside)

    def measure(self, ks: list[int], changes: bool) -> None:
        with threadpool_limits(1):
            self.leader, self.effort = self.search(K)
            for k in ks:
                if k != K and k <= self.data.count:
                    self.search(k)
            if ks:
                self.narrowed()
        self.note("build", self.builds["anear"], (self.builds[self.leader], self.leader))
        self.files()
        if changes:
            self.changes()

    def ours(self, k: int | None, **options: Any) -> list[Any]:
        search = self.index.search
        return [search(query, k, threads=1, **options).ids for query in self.each]

    def searchers(self, k: int) -> tuple[dict[str, Pass], dict[str, Pass]]:
        """The single calls and the batch of each peer that reaches the recall. Slow exact ones get fewer queries."""
        data, least = self.data, self.data.least_scores(k)
        single: dict[str, Pass] = {}
        batch: dict[str, Pass] = {}
        for name, peer in self.peers.items():
            each, settings = peer.prepared(data.queries), peer.settings(k)
            if len(settings) > 1:
                enough = (
                    one for one in settings if data.recall(singly(peer, each, k, one), least, k) >= RECALL
                )
                settings = list(islice(enough, 1))
            else:
                each = each[: max(3, int(MOST_PASS_SECONDS / once(partial(singly, peer, each[:1], k, None))))]
            for setting in settings:
                queries = data.queries if peer.module == "faiss" else data.queries[: len(each)]
                single[name] = partial(singly, peer, each, k, setting), len(each)
                batch[name] = partial(peer.many, queries, k, setting), count_of(queries)
        return single, batch

    def race(self, feature: str, ours: Work, theirs: dict[str, Pass]) -> str:
        """Returns the name of the fastest peer."""
        own, *times = best_of(ours, *(work for work, _ in theirs.values()))
        best = min((seconds / theirs[name][1], name) for seconds, name in zip(times, theirs, strict=True))
        self.note(feature, own / len(self.each), best)
        return best[1]

    def search(self, k: int) -> tuple[str, float]:
        data, least, (single, batch) = self.data, self.data.least_scores(k), self.searchers(k)
        effort = cheapest(lambda effort: data.recall(self.ours(k, effort=effort), least, k))
        leader = self.race(f"search, k = {k}", partial(self.ours, k, effort=effort), single)
        self.race(
            f"batch, k = {k}", lambda: self.index.search(data.queries, k, effort=effort, threads=1).ids, batch
        )
        if k == K and data.kind != "text" and (exact := next(iter(PEERS[data.kind]))) in single:
            self.race("exact search", partial(self.ours, k, exact=True), {exact: single[exact]})
        return leader, effort

    def narrowed(self) -> None:
        """Filters, beside a scan of the matching rows alone and a search for as many more hits as they drop."""
        data, (exact, make) = self.data, next(iter(PEERS[self.data.kind].items()))
        for name, share in SHARES.items():
            matching, deep = chosen(data.rows, np.flatnonzero(self.meta[name])), int(K / share)
            peer = make(matching, self.folder)
            each = peer.prepared(data.queries)[: len(self.each) // (5 if share * data.count > 10_000 else 1)]

            scan = partial(singly, peer, each, min(K, count_of(matching)), None)
            theirs: dict[str, Pass] = {f"{exact}, of the matches": (scan, len(each))}
            if share * data.count > 10_000:
                theirs |= {f"{peer}, k = {deep}": one for peer, one in self.searchers(deep)[0].items()}
            search = partial(self.ours, K, where={name: True})
            self.race(
                f"filter, {share:.0%}",
                partial(search, effort=self.effort_among(self.meta[name], search)),
                theirs,
            )
        self.radius()

    def effort_among(self, matches: Array, search: Callable[..., list[Any]]) -> float:
        scores = self.data.scores
        few = replace(self.data, scores=None if scores is None else scores[:, matches])
        k, places = min(K, int(matches.sum())), np.cumsum(matches) - 1
        least = few.least_scores(k)
        return cheapest(lambda effort: few.recall([places[ids] for ids in search(effort=effort)], least, k))

    def radius(self) -> None:
        """Beside a search that is told how many hits there are."""
        exact = self.index.search(self.data.queries, WITHIN, exact=True)
        leasts = [float(exact[query].scores.min(initial=1e30)) for query in range(len(exact))]

        def within(effort: float) -> list[Any]:
            search, pairs = (
                partial(self.index.search, effort=effort, threads=1),
                zip(self.each, leasts, strict=True),
            )
            return [search(query, None, min_score=least).ids for query, least in pairs]

        least = self.data.least_scores(WITHIN)
        effort = cheapest(
            lambda effort: self.data.recall([ids[:WITHIN] for ids in within(effort)], least, WITHIN)
        )
        told = {f"{name}, k = {WITHIN}": one for name, one in self.searchers(WITHIN)[0].items()}
        self.race("radius", partial(within, effort), told)

    def files(self) -> None:
        """Where the fastest peer has no file, writing and reading as many bytes is the bound."""
        ours, theirs, name = self.folder / "index.anear", self.folder / "peer", self.leader
        self.index.save(ours)
        save, load = self.peers[name].save, self.peers[name].load
        if self.data.kind == "text":
            save, load, name = (
                partial(Path.write_bytes, data=ours.read_bytes()),
                Path.read_bytes,
                "as many bytes",
            )
        fresh = (self.folder / f"copy-{number}" for number in range(100))
        own, other = best_of(lambda: self.index.save(next(fresh)), partial(atomically, save, theirs))
        self.note("save", own, (other, f"{name}, atomically"))
        for copy in self.folder.glob("copy-*"):
            copy.unlink()
        own, other = best_of(partial(anear.load, ours), partial(checked, load, theirs))
        self.note("load", own, (other, f"{name}, with a checksum"))

    def changes(self) -> None:
        """Each beside the fastest peer in search if that can, and else beside another. Compacting stands beside a build."""

        def able(ability: str) -> tuple[Callable[[Any], object], str]:
            names = [self.leader, *reversed(self.peers)]
            name = next(name for name in names if getattr(self.peers[name], ability, None))
            return getattr(self.peers[name], ability), name

        get, name = able("get")

        def with_meta() -> object:
            rows = zip(*(column[self.ids].tolist() for column in self.meta.values()), strict=True)
            return get(self.ids), [dict(zip(self.meta, row, strict=True)) for row in rows]

        own, other = best_of(partial(self.index.get, self.ids), with_meta)
        self.note(f"get {WITHIN}", own, (other, name))
        (add, name), spare = able("add"), self.data.spare
        for feature, parts in [
            ("add 1", [spare[at : at + 1] for at in range(SINGLE_ADDS)]),
            ("add 1,000", [spare[-1000:]]),
        ]:
            own, other = (
                once(partial(list, map(each, parts)))
                for each in (partial(self.index.add, progress=False), add)
            )
            self.note(feature, own / len(parts), (other / len(parts), name))
        delete, name = able("delete")
        self.note(
            f"delete {WITHIN}",
            once(partial(self.index.delete, self.ids, progress=False)),
            (once(partial(delete, self.ids)), name),
        )
        built = self.builds[self.leader] * len(self.index) / self.data.count
        self.note(
            "compact",
            once(partial(self.index.compact, progress=False)),
            (built, f"{self.leader}, built anew"),
        )
