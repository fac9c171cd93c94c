"""The benchmark makes the tables of docs/performance.md and docs/quality.md. Run it with scripts/benchmark.

`__main__.py` lists the tables. Each is a function that yields a header and then its rows.

- The tables of speed are in `against_crowd_kit.py`, `commands.py`, `interfaces.py` and `on_spark.py`. They
  time whole processes through `runs.py`, on the logs that `logs.py` generates.
- The tables of quality are in `text_quality.py`, `quality.py` and `deciding.py`. They run in this process,
  on the public data sets that `data.py` reads.
"""
