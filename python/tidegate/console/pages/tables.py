"""What a table's cells need in order to fit a narrow page."""

import re
from collections.abc import Sequence

from markupsafe import Markup, escape

_ROW = re.compile(r"<tr\b.*?</tr>", re.DOTALL)
_CELL = re.compile(r"<td\b([^>]*)>(.*?)</td>", re.DOTALL)
_SPAN = re.compile(r'colspan="(\d+)"')
_LONG_WORD = re.compile(r"\S{24}")


def under(rows: Markup, headings: Sequence[str]) -> Markup:
    """Gives each cell its heading, which a phone shows beside it. Only a cell with a long name may break a word."""

    def row(match: re.Match[str]) -> str:
        column = 0

        def cell(match: re.Match[str]) -> str:
            nonlocal column
            attributes, content = match.groups()
            heading = escape(headings[column].removeprefix("#"))
            column += int(span[1]) if (span := _SPAN.search(attributes)) else 1
            long = " data-long" if _LONG_WORD.search(re.sub(r"<[^>]*>", " ", content)) else ""
            return f'<td{attributes} data-heading="{heading}"{long}><div>{content}</div></td>'

        return _CELL.sub(cell, match[0])

    # Users' text in the rows is escaped already, so every tag is a template's own.
    return Markup(_ROW.sub(row, str(escape(rows))))
