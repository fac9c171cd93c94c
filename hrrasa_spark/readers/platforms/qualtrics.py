"""Qualtrics' CSV and Excel exports, which have a row for each response and a column for each question.

One or two further header rows come under the first. They have a label or JSON where a response has its start
date. Any column may be an answer, except for Qualtrics' metadata, page timings and display orders.
"""

from hrrasa_spark.readers.platforms.platform import Heading, Platform

# An export has either these codes or their names.
_EXCLUDED_STATUSES = {
    "1": "survey preview",
    "2": "survey test",
    "8": "spam",
    "9": "survey preview spam",
    "12": "imported spam",
    "17": "offline survey preview",
    "40": "ex spam",
}

PLATFORM = Platform(
    name="Qualtrics",
    signature=("StartDate", "ResponseId"),
    task=(),
    worker=("ResponseId",),
    answer_regex=r"(?!(Start|End|Recorded)Date$|Status$|IPAddress$|Progress$|Duration |Finished$|ResponseId$"
    r"|Recipient|External(Data)?Reference$|Location(Lat|Long)itude$|DistributionChannel$|UserLanguage$|Q_"
    r"|.*_(First Click|Last Click|Page Submit|Click Count)$|.*_DO(_|$)).*",
    status="Status",
    excluded_statuses=(*_EXCLUDED_STATUSES, *_EXCLUDED_STATUSES.values()),
    assignment="ResponseId",
    time=("RecordedDate", "EndDate", "StartDate"),
    heading=Heading("StartDate", r'^\{"ImportId"|^\D+$'),
)
