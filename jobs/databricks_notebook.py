# Databricks notebook source
# MAGIC %md
# MAGIC # Aggregate a crowd's answers
# MAGIC Add the hrrasa-spark wheel to the notebook's environment or cluster, without the extra `[spark]`.
# MAGIC On serverless, set **scratch** to a folder in a volume.
# MAGIC
# MAGIC For a verdict, set a limit. One on error needs **gold**, and one on agreement does not.

# COMMAND ----------

from typing import TYPE_CHECKING

import hrrasa_spark

if TYPE_CHECKING:
    from databricks.sdk.runtime import dbutils, display, spark

dbutils.widgets.text("table", "", "Answers: catalog.schema.table")
dbutils.widgets.text("save_as", "", "Save as: catalog.schema.prefix_")
dbutils.widgets.dropdown("overwrite", "no", ["no", "yes"], "Replace what is saved")
dbutils.widgets.text("task_col", "", "Task column")
dbutils.widgets.text("worker_col", "", "Worker column")
dbutils.widgets.text("output_col", "", "Answer column")
dbutils.widgets.text("ratings", "", "Or rating columns, with commas")
dbutils.widgets.text("gold", "", "Gold: /Volumes/...")
dbutils.widgets.text("max_error", "", "Greatest error, with gold")
dbutils.widgets.text("min_agreement", "", "Least agreement")
dbutils.widgets.text("history", "", "History: /Volumes/...")
dbutils.widgets.text("out", "", "Result folder: /Volumes/...")
dbutils.widgets.text("scratch", "", "Scratch: /Volumes/...")

# COMMAND ----------

if not dbutils.widgets.get("table"):
    raise ValueError("Name the table of answers in the widget above, and run again.")
columns = ("task_col", "worker_col", "output_col", "ratings")
names = (*columns, "gold", "max_error", "min_agreement", "history", "scratch")
settings = {name: value for name in names if (value := dbutils.widgets.get(name))}
result = hrrasa_spark.aggregate(dbutils.widgets.get("table"), spark, **settings)
display(result)

# COMMAND ----------

display(result.tasks.orderBy("expected_error", ascending=False).limit(1000))

# COMMAND ----------

overwrite = dbutils.widgets.get("overwrite") == "yes"
if folder := dbutils.widgets.get("out"):
    result.write(folder, overwrite)
if prefix := dbutils.widgets.get("save_as"):
    print(result.save_as_tables(prefix, overwrite))

# COMMAND ----------

result.release()
