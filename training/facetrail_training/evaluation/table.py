"""An evaluation in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from facetrail.cli.messages import printable
from facetrail_training.evaluation.summary import COLUMNS, Summary, caption, cells, detection_line, overall_rows


def print_table(summary: Summary, by_point: bool = False) -> None:
    """Each point has a row if asked for, or if the scheme has no parts to sum them up."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("", overflow="fold")
    for column in COLUMNS:
        table.add_column(column, justify="right", no_wrap=True)
    points = summary["points"] if by_point or not summary["parts"] else {}
    for style, rows in ("bold", overall_rows(summary)), ("", summary["parts"]), ("", points):
        for name, figures in rows.items():
            table.add_row(Text(printable(name)), *cells(figures), style=style)
        table.add_section()
    for line in filter(None, (caption(summary), detection_line(summary))):
        print(printable(line))
    Console().print(table)
