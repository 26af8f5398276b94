"""A named table that reads well in a terminal and in a notebook."""

import html
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

__all__ = ["Table"]


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Labelled rows and named columns, with statistics of the whole below them.

    ``table["stderr"]`` is a column, ``table["r2"]`` a statistic, ``table["age", "stderr"]`` a cell.

    Attributes
    ----------
    title : str
    index : list of str
        The row labels.
    columns : dict of str to ndarray
    statistics : dict of str to number or str
    notes : tuple of str
    """

    title: str
    index: list[str]
    columns: dict[str, np.ndarray]
    statistics: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __getitem__(self, key: str | tuple[str, str]) -> Any:
        if isinstance(key, tuple):
            if key[0] not in self.index:
                raise KeyError(f"there is no row {key[0]!r}; the rows are {self.index}")
            return self.columns[key[1]][self.index.index(key[0])]
        entries = self.statistics | self.columns
        if key not in entries:
            raise KeyError(f"there is no {key!r}; the table has {list(entries)}")
        return entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns | self.statistics)

    def to_pandas(self) -> Any:
        """The columns as a pandas DataFrame, with the statistics in its ``attrs``."""
        import pandas as pd

        frame = pd.DataFrame(self.columns, index=self.index)
        frame.attrs.update(self.statistics)
        return frame

    def _cells(self) -> list[list[str]]:
        rows = zip(self.index, *self.columns.values(), strict=True)
        return [["", *self.columns], *([_format(value) for value in row] for row in rows)]

    def _footer(self) -> list[str]:
        facts = [f"{name} = {_format(value)}" for name, value in self.statistics.items()]
        return [",  ".join(facts[i : i + 4]) for i in range(0, len(facts), 4)] + list(self.notes)

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        is_text = [True, *(np.asarray(c).dtype.kind in "OUT" for c in self.columns.values())]
        lines = [
            "  ".join(
                cell.ljust(width) if text else cell.rjust(width)
                for cell, width, text in zip(row, widths, is_text, strict=True)
            ).rstrip()
            for row in cells
        ]
        rule = "-" * max(map(len, lines))
        return "\n".join([self.title, rule, *lines, rule, *self._footer()])

    def _repr_html_(self) -> str:
        def tags(tag: str, texts: list[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        head, *rows = self._cells()
        body = "".join(f"<tr>{tags('th', row[:1])}{tags('td', row[1:])}</tr>" for row in rows)
        # The classes keep notebooks from reading $...$ in a name as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>{tags("caption", [self.title])}'
            f"<thead><tr>{tags('th', head)}</tr></thead><tbody>{body}</tbody></table>"
            f"{tags('div', self._footer())}</div>"
        )


def _format(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.5g}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def feature_labels(model: Any) -> list[str]:
    """A fitted model's column names: those of its frame, or x0, x1, ..."""
    names = getattr(model, "feature_names_in_", None)
    return [f"x{j}" for j in range(model.n_features_in_)] if names is None else list(names)
