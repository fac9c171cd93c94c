"""What the job's own local session forks its Python workers from: Spark's daemon, with the imports done."""

import gc
import runpy
import sys
from importlib.machinery import PathFinder


def main() -> None:
    # Spark puts zipped copies of these first, which have to be compiled anew in every run.
    unzipped = [path for path in sys.path if not path.endswith(("pyspark.zip", "-src.zip", ".jar"))]
    if all(PathFinder.find_spec(name, unzipped) for name in ("pyspark", "py4j")):
        sys.path[:] = unzipped
        sys.path_importer_cache.clear()

    import pyspark.sql.pandas.types  # noqa: F401

    import hrrasa_spark.engines.spark.udfs
    import hrrasa_spark.fields.kinds  # noqa: F401

    gc.freeze()
    runpy.run_module("pyspark.daemon", run_name="__main__")


if __name__ == "__main__":
    main()
