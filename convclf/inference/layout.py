"""A table of plain strings, and its text, HTML and LaTeX forms.

Numbers are formatted before they get here, and every string is escaped on the way out, so a
column named `<b>` or `50%_off` stays text.
"""

import html
import math
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Row = Sequence[str]

# Signs that pdfLaTeX knows only in mathematics.
_MATHS = {"\u2264": r"\le", "\u2265": r"\ge", "\u2260": r"\ne", "\u2212": "-", "\u221e": r"\infty"}
_MATHS |= {
    letter: "\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in map(chr, range(0x3B1, 0x3CA))
    if letter not in "\u03bf\u03c2"  # omicron and final sigma have no command
}
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
    | {sign: f"${name}$" for sign, name in _MATHS.items()}
    | dict.fromkeys([*range(32), 127], " ")
)


def number(value: Any, digits: int = 4) -> str:
    """`digits` decimals, with more where that would leave under two significant figures."""
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return ""
    if value != 0 and not 1e-5 <= abs(value) < 1e9:
        return f"{value:.{max(digits - 2, 1)}e}"
    needed = 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:.{max(digits, needed)}f}"


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _latex(text: str) -> str:
    # After a line break, LaTeX would read a leading [ or * as that command's argument.
    guard = "{}" if text.startswith(("[", "*")) else ""
    return guard + _one_line(text).translate(_LATEX).replace("--", "-{}-")


def _latex_value(text: str) -> str:
    sign, size = ("$-$", text[1:]) if text.startswith("-") else ("", text)
    size, stars = size.rstrip("*"), size[len(size.rstrip("*")) :]
    return sign + (r"$\infty$" if size == "inf" else _latex(size)) + f"$^{{{stars}}}$" * bool(stars)


@dataclass(frozen=True)
class Layout:
    """Each row is a label followed by values. Rules divide the `sections`."""

    title: str
    header: Row
    sections: Sequence[Sequence[Row]]
    notes: Sequence[str]

    def _filled(self) -> list[list[list[str]]]:
        """The header and the sections, with a short row's values moved to the right-hand end."""
        width = len(self.header)
        return [
            [[row[0], *[""] * (width - len(row)), *row[1:]] for row in section]
            for section in [[self.header], *self.sections]
            if section
        ]

    def text(self) -> str:
        sections = [[list(map(_one_line, row)) for row in rows] for rows in self._filled()]
        columns = zip(*(row for rows in sections for row in rows), strict=True)
        first, *rest = (max(map(len, column)) for column in columns)
        total = first + sum(rest) + 2 * len(rest)
        lines = [self.title] if self.title else []
        for rows in sections:
            lines.append("-" * total)
            for label, *cells in rows:
                lines.append("  ".join([label.ljust(first), *map(str.rjust, cells, rest)]).rstrip())
        notes = (textwrap.fill(note, max(total, 80)) for note in self.notes)
        return "\n".join([*lines, "-" * total, *notes])

    def html(self) -> str:
        def line(row: Row, tag: str) -> str:
            label, *values = map(html.escape, row)
            cells = "".join(f'<{tag} style="text-align:right">{v}</{tag}>' for v in values)
            return f'<tr><th style="text-align:left">{label}</th>{cells}</tr>'

        (header,), *sections = self._filled()
        # These classes stop a notebook from typesetting whatever lies between two dollar signs.
        lines = ['<div class="tex2jax_ignore mathjax_ignore"><table>']
        lines += [f"<caption>{html.escape(self.title)}</caption>"] if self.title else []
        lines.append(f"<thead>{line(header, 'th')}</thead>")
        for rows in sections:
            lines += ['<tbody style="border-top:1px solid">']
            lines += [*(line(row, "td") for row in rows), "</tbody>"]
        notes = (f"<p>{html.escape(note)}</p>" for note in self.notes)
        return "\n".join([*lines, "</table>", *notes, "</div>"])

    def latex(self) -> str:
        lines = [r"\begin{table}", r"\centering"]
        lines += [rf"\caption{{{_latex(self.title)}}}"] if self.title else []
        lines.append(rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}")
        for position, rows in enumerate(self._filled()):
            lines.append(r"\hline")
            write = _latex_value if position else _latex
            lines += [" & ".join([_latex(row[0]), *map(write, row[1:])]) + r" \\" for row in rows]
        lines += [r"\hline", r"\end{tabular}", r"\par\smallskip"]
        lines += [rf"\par{{\footnotesize {_latex(note)}}}" for note in self.notes]
        return "\n".join([*lines, r"\end{table}"])


class Printable:
    """Prints, shows itself in a notebook, and exports, all from one `Layout`."""

    def _layout(self) -> Layout:
        raise NotImplementedError

    def to_text(self) -> str:
        return self._layout().text()

    def to_html(self) -> str:
        return self._layout().html()

    def to_latex(self) -> str:
        """A `table` environment that needs no package."""
        return self._layout().latex()

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()
