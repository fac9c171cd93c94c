"""Run Spark's Python daemon with this package already imported.

Spark forks its Python workers from a daemon process. With the stock daemon, every worker then imports
NumPy, pandas, Arrow and this package for itself. The local session that the job starts names this module
as its daemon, so the imports are done once, before any fork.
"""

import gc
import runpy
import sys
from importlib.machinery import PathFinder


def main() -> None:
    _prefer_unzipped_pyspark()

    import pyspark.sql.pandas.types  # noqa: F401

    import hrrasa_spark.engines.spark.udfs
    import hrrasa_spark.fields.kinds  # noqa: F401

    # Hide the imported objects from the garbage collector, whose visits would make each fork copy them.
    gc.freeze()
    runpy.run_module("pyspark.daemon", run_name="__main__")


def _prefer_unzipped_pyspark() -> None:
    """Take Spark's archives off the import path, if pyspark and py4j are installed without them.

    Spark puts zipped copies of both first on the path, and Python compiles those anew in every run.
    """
    unzipped = [path for path in sys.path if not path.endswith(("pyspark.zip", "-src.zip", ".jar"))]
    if all(PathFinder.find_spec(name, unzipped) for name in ("pyspark", "py4j")):
        sys.path[:] = unzipped
        sys.path_importer_cache.clear()


if __name__ == "__main__":
    main()
