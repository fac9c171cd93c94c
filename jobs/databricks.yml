# This bundle defines the daily job on Databricks. To deploy it, run this command from this folder:
#   databricks bundle deploy --var table=main.crowd.answers,save_as=main.crowd.result_,volume=/Volumes/main/crowd/work
bundle:
  name: hrrasa-spark

variables:
  table:
    description: The answers, as catalog.schema.table
  save_as:
    description: The prefix of the result's tables, such as main.crowd.result_
  volume:
    description: A folder in a volume, for the result folders and the scratch data
  where:
    description: The rows of one run
    default: day = date_sub(DATE '{{job.start_time.iso_date}}', 1)

sync:
  paths: [..]

artifacts:
  wheel:
    type: whl
    path: ..
    dynamic_version: true  # Otherwise serverless keeps the code that it has for this version.
    build: python3 -m pip wheel --no-deps --wheel-dir dist .

resources:
  jobs:
    aggregate:
      name: hrrasa-spark aggregate
      max_concurrent_runs: 1
      environments:
        - environment_key: default
          spec:
            environment_version: "3"
            dependencies: [../dist/*.whl]
      tasks:
        - task_key: aggregate
          environment_key: default
          python_wheel_task:
            package_name: hrrasa_spark
            entry_point: hrrasa-spark
            parameters:
              - aggregate
              - ${var.table}
              - --where=${var.where}
              - --out=${var.volume}/results/run={{job.start_time.iso_date}}
              - --series
              - --max-damaged=0.01
              # This limit needs no gold. If each day has gold tasks, add --gold=FILE and --max-error=X.
              # Without gold among its own tasks, a day is unproven under --max-error, and the run fails.
              - --min-agreement=0.1
              - --save-as=${var.save_as}
              - --scratch=${var.volume}/scratch
              - --overwrite
