"""Start a Spark Connect server and run `aggregate` through it, so that both are timed as one process.

    python -m scripts.bench.connect LOG --out FOLDER [FLAG ...]

The server has the same tuning as the job's own local session.
"""

import sys
from pathlib import Path

from hrrasa_spark.engines.spark.session import local_conf
from scripts.bench.measure import measure
from scripts.servers import connect_server, spark_environment


def main() -> None:
    arguments = sys.argv[1:]
    out = Path(arguments[arguments.index("--out") + 1])
    out.parent.mkdir(parents=True, exist_ok=True)
    with connect_server(local_conf(), out.parent) as address:
        command = [sys.executable, "-m", "hrrasa_spark", "aggregate", *arguments]
        measure(command, spark_environment(SPARK_REMOTE=address))


if __name__ == "__main__":
    main()
