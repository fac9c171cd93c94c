from hrrasa_spark.cli import main

main()
