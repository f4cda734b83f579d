"""The examples' text and questions. By default the text is the docstrings of Python's standard library."""

import argparse
import ast
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path


def library_sentences() -> Iterator[str]:
    root = Path(sysconfig.get_path("stdlib"))
    for path in sorted(root.rglob("*.py")):
        if {"site-packages", "test", "tests", "idlelib", "lib2to3"} & set(path.relative_to(root).parts):
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                for sentence in re.split(r"(?<=\.) ", " ".join((ast.get_docstring(node) or "").split())):
                    if 20 < len(sentence) < 200:
                        yield f"{getattr(node, 'name', path.stem)}: {sentence}"


def questions(given: list[str]) -> Iterator[str]:
    if given or not sys.stdin.isatty():
        yield from given or ["How do I delete a folder and everything in it?"]
        return
    try:
        while question := input("\nAsk a question, or press Enter to stop: ").strip():
            yield question
    except EOFError:
        return


def from_arguments(description: str | None) -> tuple[list[str], Iterator[str]]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("question", nargs="*", help="asked at a prompt if there is none")
    parser.add_argument("--text", type=Path, help="a UTF-8 file of your own, one passage per line")
    arguments = parser.parse_args()

    try:
        lines = arguments.text.read_text("utf-8-sig").splitlines() if arguments.text else library_sentences()
    except (OSError, UnicodeError) as cause:
        parser.error(f"cannot read {arguments.text}: {cause}")
    passages = sorted({line.strip() for line in lines} - {""})
    if not passages:
        parser.error(f"{arguments.text} has no text")
    return passages, questions([" ".join(arguments.question)] if arguments.question else [])
