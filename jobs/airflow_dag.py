"""Aggregate each day's answers, carrying on from what earlier days learnt about the workers.

The job finds its history and checks its own result, so Airflow needs no access to either.

Airflow Variables:
    hrrasa_log           a folder with a partition day=YYYY-MM-DD for each day
    hrrasa_results       a folder for the results, which get the same names
    hrrasa_arguments     optional: more flags for the job, as on a command line
    hrrasa_application   for Spark: jobs/aggregate.py, where spark-submit can read it

It submits to the connection `spark_default`. With HRRASA_PLATFORM=databricks in Airflow's environment, it
runs the job of databricks.yml through `databricks_default`, and `hrrasa_log` is a table with a column `day`.
"""

import os
import shlex
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import DAG, BaseHook, Variable, get_current_context, task
from airflow.sdk.exceptions import AirflowException, AirflowFailException
from airflow.timetables.interval import CronDataIntervalTimetable

ON_DATABRICKS = os.environ.get("HRRASA_PLATFORM") == "databricks"
CONNECTION = "databricks_default" if ON_DATABRICKS else "spark_default"
# These limits need no gold, and stop a day of damaged rows, of guessing, or of one answer everywhere. The
# variable hrrasa_arguments can override them. If each day has gold tasks, add `--gold=FILE --max-error=X`
# there. Without gold among its own tasks, a day is unproven under --max-error, and fails here.
LIMITS = ["--max-damaged=0.01", "--min-agreement=0.1"]
# A run waits for the runs of this many earlier days, which is more than a backfill runs at once.
LOOK_BACK_DAYS = 31


def earlier_days_are_over() -> bool:
    """Tell whether no earlier day is still running, since each day needs the result of the day before.

    `max_active_runs` is not enough, because a backfill ignores it and runs ten days at once.
    """
    context = get_current_context()
    run = context["dag_run"]
    if run.logical_date is None:
        return True
    days = [run.logical_date - timedelta(days=back) for back in range(1, LOOK_BACK_DAYS + 1)]
    return not context["ti"].get_dr_count(run.dag_id, days, states=["running"])


def plan() -> list[str]:
    """Return the job's arguments. With --overwrite, a retry and a cleared day both start afresh."""
    # Fail here if the connection is missing, which Spark's operator would take to mean YARN.
    BaseHook.get_connection(CONNECTION)
    run = get_current_context()["dag_run"]
    # A run that was triggered by hand may have no logical date. It takes the last whole day.
    start = run.logical_date or run.run_after - timedelta(days=1)
    day = f"{start:%Y-%m-%d}"
    log = Variable.get("hrrasa_log")
    results = Variable.get("hrrasa_results")
    if ON_DATABRICKS:
        source = ["aggregate", log, f"--where=day = '{day}'", f"--scratch={results}/_scratch"]
    else:
        source = [f"{log}/day={day}"]
    more = shlex.split(Variable.get("hrrasa_arguments", default=""))
    return [*source, f"--out={results}/day={day}", "--series", "--overwrite", *LIMITS, *more]


def on_spark(arguments: Any) -> None:
    """Add the task that runs the job with spark-submit."""
    from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

    class Submit(SparkSubmitOperator):  # type: ignore[misc]
        def execute(self, context: Any) -> None:
            try:
                super().execute(context)
            except AirflowException as error:
                # Exit status 3 means that the batch fails or is unproven, which no retry would change.
                if "Error code is: 3." in str(error):
                    raise AirflowFailException(
                        "The day's result fails its limits, or is unproven."
                    ) from error
                raise

    Submit(
        task_id="aggregate",
        name="hrrasa-spark",
        conn_id=CONNECTION,
        application="{{ var.value.hrrasa_application }}",
        application_args=arguments,
        durable=False,  # A retry submits afresh. YARN's cluster mode refuses any other setting.
    )


def on_databricks(arguments: Any) -> None:
    """Add the task that runs the job of databricks.yml."""
    from airflow.providers.databricks.operators.databricks import DatabricksRunNowOperator

    DatabricksRunNowOperator(
        task_id="aggregate",
        databricks_conn_id=CONNECTION,
        json={"job_name": "hrrasa-spark aggregate", "python_params": arguments},
    )


with DAG(
    "hrrasa_daily",
    # With a data interval, a day's run starts when that day is over and its partition is whole.
    schedule=CronDataIntervalTimetable("@daily", timezone="UTC"),
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,  # Each day builds on the one before.
    default_args={"retries": 2, "retry_delay": timedelta(seconds=10), "retry_exponential_backoff": True},
    doc_md=__doc__,
):
    planned = task(plan)()
    task.sensor(earlier_days_are_over, poke_interval=10)() >> planned
    if ON_DATABRICKS:
        on_databricks(planned)
    else:
        on_spark(planned)
