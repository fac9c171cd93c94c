"""Older formats of the result folder. They are migrated here as they are opened, and nothing else knows them.

    Format 1    Release 0.1.0. It has no estimates of error, and may have no `answers` table.
    Format 2    Release 0.2.0. A known answer is marked only by an expected error of exactly 0.
    Format 3    The known answers have a table of their own.

The files are never changed. The names in this package are those that the old releases wrote, so they must not
follow any later renaming.
"""
