"""What all shards must agree on, and each can check only for its own rows."""

from collections.abc import Iterator, Sequence
from typing import Any

from anear._errors import ArgumentError


def check_agreement(infos: Sequence[dict[str, Any]]) -> None:
    settled: dict[str, object] = {}
    for info in infos:
        for subject, value in _facts(info):
            if value is not None and settled.setdefault(subject, value) != value:
                raise ArgumentError(
                    f"{subject} would be {settled[subject]} in some rows and {value} in others"
                )


def has_named_fields(infos: Sequence[dict[str, Any]]) -> bool:
    return any("fields" in info for info in infos)


def fields(info: dict[str, Any]) -> dict[str | None, dict[str, Any]]:
    return dict(info.get("fields", {None: info}))


def _facts(info: dict[str, Any]) -> Iterator[tuple[str, object]]:
    yield "the type of ids", info["ids"]
    for name, kind in info["meta"].items():
        yield f"the type of the metadata {name!r}", kind
    if "fields" in info or info["kind"] is not None:
        yield "the fields", sorted(info.get("fields", []))
    for name, field in fields(info).items():
        if field["kind"] is not None:
            subject = "the vectors" if name is None else f"the field {name!r}"
            yield f"the kind of {subject}", field["kind"]
            yield f"the metric of {subject}", field["metric"]
            yield f"the terms of {subject}", field["terms"]
            if field["terms"] is None:
                yield f"the dimension of {subject}", field["dimension"] or None
