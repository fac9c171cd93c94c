"""Turn a log, in whatever form the user has it, into rows of one answer each.

The columns of those rows are named by *role*, such as `task` and `worker`, whatever the log calls them.
Start at `opening.open_log`. It takes a `ColumnRequest`, which lists the roles that a run needs.
"""
