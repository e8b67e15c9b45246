"""One driver an application. Each has `record(server, directory)`."""
