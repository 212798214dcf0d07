"""Prints Markdown tables, a row at a time, so that a run that is cut short leaves its figures."""

from collections.abc import Iterable


def print_row(cells: Iterable[object], good: bool = True) -> None:
    print("|", " | ".join(map(str, cells)), "|" if good else "| FAILED", flush=True)


def print_header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(columns)
    print("|" + "---|" * len(columns))
