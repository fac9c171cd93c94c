"""The entry for spark-submit. It takes the arguments of `hrrasa-spark aggregate`."""

import sys

from hrrasa_spark.cli import main

if __name__ == "__main__":
    main(["aggregate", *sys.argv[1:]])
