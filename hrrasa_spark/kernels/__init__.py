"""The maths: arrays in, arrays out. Nothing here imports Spark or opens a file."""
