"""Tables as CSV, Markdown and LaTeX. Whatever a cell holds stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from types import SimpleNamespace

Rows = Sequence[Sequence[object]]
"""The first is the header."""

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
}


def csv_lines(rows: Iterable[Iterable[object]]) -> list[str]:
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator="\n")
    writer.writerows(map(_no_formula, row) for row in rows)
    return lines


def as_csv(rows: Rows) -> str:
    return "".join(csv_lines(rows))


def as_markdown(rows: Rows) -> str:
    header, *body = ([re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _text(v)) for v in r] for r in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *body))


def as_latex(rows: Rows) -> str:
    """A `tabular` that needs no package."""
    escapes = str.maketrans(_LATEX)
    header, *body = (" & ".join(_text(v).translate(escapes) for v in row) + r" \\" for row in rows)
    numeric = (
        any(isinstance(v, int | float) for v in column) for column in zip(*rows, strict=True)
    )
    start = r"\begin{tabular}{" + "".join("r" if each else "l" for each in numeric) + "}"
    return "\n".join([start, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def _text(value: object) -> str:
    return "" if value is None else " ".join(str(value).split())


def _no_formula(value: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
