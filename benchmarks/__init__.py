"""One command for each measured figure: `python -m benchmarks.NAME`."""
