"""`scenebench diff`: compare two results directories on the clips that they share."""

from pathlib import Path

from scenebench.report.diff.comparison import diff_results
from scenebench.report.exports.csv_writer import write_csv


def main(first: Path, second: Path | None, output: Path | None) -> None:
    print(result := diff_results(first, second))
    if output:
        write_csv(result.flipped, output)
        print(f"All flipped clips: {output}")
    elif len(result.flipped):
        print("`--output FILE` writes all of them, for every system, as CSV.")
