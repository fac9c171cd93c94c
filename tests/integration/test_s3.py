"""spark-submit on s3a://, against moto on loopback. It is Spark 3.5, for which Amazon's package has jars."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from pyarrow import fs

from hrrasa_spark import ResultError, aggregate, open_result
from scripts.servers import free_port, server, spark_environment
from tests.integration.test_cluster import documented_options
from tests.logs import PROJECT, assert_same_result, generated

KEYS_ALONE = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
LOG = generated(600)[0]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    tools, port, folder = Path(os.environ["S3_ENVIRONMENT"]), free_port(), tmp_path_factory.mktemp("s3")
    (packages,) = tools.glob("lib/*/site-packages")
    jars = [
        *packages.glob("sagemaker_pyspark/jars/hadoop-aws*"),
        *packages.glob("sagemaker_pyspark/jars/*bundle*"),
    ]
    conf = {
        "spark.driver.extraClassPath": ":".join(map(str, jars)),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.log.level": "WARN",
        "spark.hadoop.fs.s3a.endpoint": f"http://127.0.0.1:{port}",
        "spark.hadoop.fs.s3a.path.style.access": "true",
        "spark.hadoop.fs.s3a.aws.credentials.provider": KEYS_ALONE,
        "spark.hadoop.fs.s3a.access.key": "dummy",
        "spark.hadoop.fs.s3a.secret.key": "dummy",
    }
    (folder / "spark-defaults.conf").write_text("".join(map("{} {}\n".format, conf, conf.values())))
    environment = spark_environment(
        SPARK_HOME=str(packages / "pyspark"),
        SPARK_CONF_DIR=str(folder),
        PYSPARK_PYTHON=str(tools / "bin/python"),
        AWS_EC2_METADATA_DISABLED="true",
    )

    def start(*arguments):
        command = [
            tools / "bin/spark-submit",
            "--master",
            "local[2]",
            *documented_options(),
            PROJECT / "jobs/aggregate.py",
        ]
        return psutil.Popen(
            [*command, *arguments],
            env=environment,
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    with (
        server([tools / "bin/moto_server", "-H", "127.0.0.1", "-p", port], folder / "moto.log", "Running on"),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        files = fs.S3FileSystem(
            access_key="dummy",
            secret_key="dummy",
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{port}",
            allow_bucket_creation=True,
        )
        files.create_dir("crowd")
        for name, data in {
            "1.csv": LOG[:400].to_csv(index=False).encode(),
            "2.parquet": LOG[300:].to_parquet(index=False),
        }.items():
            with files.open_output_stream(f"crowd/log/{name}") as stream:
                stream.write(data)
        yield SimpleNamespace(start=start, files=files)


def run(store, *arguments):
    job = store.start(*arguments)
    printed = job.communicate(timeout=600)[0]
    assert job.returncode == 0, printed[-3000:]


def files_in(store, folder):
    found = store.files.get_file_info(
        fs.FileSelector(f"crowd/{folder}", allow_not_found=True, recursive=True)
    )
    return [each.path for each in found if each.is_file]


def fetched(store, folder, target):
    for path in files_in(store, folder):
        copy = target / path.removeprefix(f"crowd/{folder}/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(store.files.open_input_stream(path).read())
    return open_result(target)


def test_a_series_with_scratch_survives_an_overwrite_that_is_killed(store, tmp_path):
    first = ["s3a://crowd/log/1.csv", "--out=s3a://crowd/days/1"]
    run(store, *first, "--scratch=s3a://crowd/scratch")
    aggregate(LOG[:400]).write(tmp_path / "local")
    assert_same_result(fetched(store, "days/1", tmp_path / "first"), open_result(tmp_path / "local"))
    assert files_in(store, "scratch") == []

    again = ["s3a://crowd/log/2.parquet", "--out=s3a://crowd/days/2", "--series", "--overwrite"]
    for path in files_in(store, "days/1"):
        store.files.copy_file(path, path.replace("days/1", "days/2"))
    job = store.start(*again)
    while job.poll() is None and store.files.get_file_info("crowd/days/2/manifest.json").is_file:
        pass  # until it is publishing
    for process in [*job.children(recursive=True), job]:
        process.kill()
    job.communicate()
    with pytest.raises(ResultError, match="incomplete"):
        fetched(store, "days/2", tmp_path / "killed")

    run(store, *again)
    expected = aggregate(LOG[300:], history=tmp_path / "local")
    assert_same_result(result := fetched(store, "days/2", tmp_path / "second"), expected)
    assert result.manifest["history"]["answers_met_before"] == 100
    assert len(result.answers) == len(expected.answers)
