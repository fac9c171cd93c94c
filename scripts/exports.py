"""Write one small log with each platform's own package, so that the readers are tested on real exports.

    python scripts/exports.py FOLDER

The script runs in a virtualenv that has only those packages, so it imports nothing from the project.
"""

import json
import sys
import uuid
from pathlib import Path

# Three workers answer one task. Each gives a transcript, a topic and some tags.
SAID = ['the "ferry" leaves, at nine', 'the "ferry" leaves, at nine', "the fairy leaves"]
TOPICS = ["travel", "travel", "myth"]
TAGS = [["boat", "time"], ["time", "boat"], ["boat"]]

_LABELING_CONFIG = """<View><Audio name="clip" value="$clip"/><TextArea name="said" toName="clip"/>
<Choices name="topic" toName="clip"><Choice value="travel"/><Choice value="myth"/></Choices>
<Choices name="tags" toName="clip" choice="multiple"><Choice value="boat"/><Choice value="time"/></Choices>
</View>"""


def write_label_studio(folder: Path) -> None:
    """Write a JSON export, and have Label Studio's converter turn it into three other formats."""
    from label_studio_sdk.converter import Converter

    def result(name: str, kind: str, **value: list[str]) -> dict[str, object]:
        return {"from_name": name, "to_name": "clip", "type": kind, "value": value}

    annotations = [
        {
            "id": number,
            "completed_by": number,
            "result": [
                result("said", "textarea", text=[said]),
                result("topic", "choices", choices=[topic]),
                result("tags", "choices", choices=tags),
            ],
        }
        for number, (said, topic, tags) in enumerate(zip(SAID, TOPICS, TAGS, strict=True), 1)
    ]
    source = folder / "label_studio.json"
    source.write_text(json.dumps([{"id": 1, "data": {"clip": "a.wav"}, "annotations": annotations}]))
    for export_format in ("CSV", "TSV", "JSON_MIN"):
        converter = Converter(_LABELING_CONFIG, str(folder))
        converter.convert(str(source), str(folder / export_format), export_format, is_dir=False)


def write_argilla(folder: Path) -> None:
    """Write Argilla's nested export and its flattened one."""
    from argilla import Record, Response
    from argilla.records._io import GenericIO, JsonIO

    responses = []
    for number, (said, topic, tags) in enumerate(zip(SAID, TOPICS, TAGS, strict=True), 1):
        user = uuid.UUID(int=number)
        responses.append(Response("said", said, user, "submitted"))
        responses.append(Response("topic", topic, user, "submitted"))
        responses.append(Response("tags", tags, user, "submitted"))
    records = [Record(id="1", fields={"clip": "a.wav"}, responses=responses)]
    JsonIO.to_json(records, folder / "argilla.json")
    flattened = GenericIO.to_list(records, flatten=True)
    (folder / "argilla_flat.json").write_text(json.dumps(flattened, default=str))


def write_iceberg(folder: Path) -> None:
    """Write an Iceberg table and delete a row, which leaves a stale file in the table's data folder."""
    import pyarrow as pa
    from pyiceberg.catalog.memory import InMemoryCatalog

    rows = pa.table({"task": ["1"] * 3, "worker": ["a", "b", "c"], "output": SAID})
    catalog = InMemoryCatalog("crowd", warehouse=(folder / "iceberg").as_uri())
    catalog.create_namespace("crowd")
    table = catalog.create_table("crowd.answers", rows.schema)
    table.append(rows)
    table.delete("worker = 'a'")


def main() -> None:
    folder = Path(sys.argv[1])
    write_label_studio(folder)
    write_argilla(folder)
    write_iceberg(folder)


if __name__ == "__main__":
    main()
