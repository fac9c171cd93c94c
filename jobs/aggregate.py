"""The script for spark-submit, which takes the arguments of `hrrasa-spark aggregate` and runs on Spark."""

import sys

from hrrasa_spark.cli import main

if __name__ == "__main__":
    main(["aggregate", *sys.argv[1:], "--engine=spark"])
