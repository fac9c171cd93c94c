"""Finding a log's files, inspecting them on the driver, and reading their rows."""
