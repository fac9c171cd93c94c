"""The asset bundle, against Databricks' own models and the real entry point."""

from importlib.metadata import distribution

from hrrasa_spark.cli import commands
from tests.logs import PROJECT


def test_the_bundles_job_is_valid_and_its_parameters_are_the_commands(monkeypatch):
    import yaml
    from databricks.bundles.jobs import Job

    bundle = yaml.safe_load((PROJECT / "jobs" / "databricks.yml").read_text())
    declared = bundle["resources"]["jobs"]["aggregate"]
    job = Job.from_dict(declared)
    assert job.as_dict() == declared
    (task,) = job.tasks
    assert task.environment_key == job.environments[0].environment_key

    wheel, given = declared["tasks"][0]["python_wheel_task"], {}
    parameters = wheel["parameters"]
    for name in bundle["variables"]:
        parameters = [each.replace(f"${{var.{name}}}", name) for each in parameters]
    monkeypatch.setattr(commands, "aggregate", lambda arguments: given.update(arguments) or "")
    monkeypatch.setattr("sys.argv", ["wheel", *parameters])
    assert distribution(wheel["package_name"]).entry_points[wheel["entry_point"]].load()() is None
    assert given == {
        "inputs": ["table"],
        "where": "where",
        "out": "volume/results/run={{job.start_time.iso_date}}",
        "series": True,
        "max_damaged": "0.01",
        "min_agreement": "0.1",
        "save_as": "save_as",
        "scratch": "volume/scratch",
        "overwrite": True,
    }
