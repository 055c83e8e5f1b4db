"""`raypipe doctor`."""

import sys

from typer import Exit


def doctor() -> None:
    """Say which devices and backends work here, and how to fix those that do not."""
    from raypipe.takeaway.doctor import examine

    print("Checking. The first time takes longer, as the rasteriser is compiled.", file=sys.stderr)
    findings = examine()
    width = max(len(finding.title) for finding in findings)
    for title, state, text, _ in findings:
        print(f"{state.upper() if state == 'broken' else state:6}  {title:{width}}  {text}")
    if any(finding.fatal for finding in findings):
        raise Exit(1)
