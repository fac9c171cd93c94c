"""The kinds of answer, with a folder for each, and the interfaces that they implement.

Start reading at `field.py`. Arrays go in and come out, so nothing here needs Spark or a file.
"""
