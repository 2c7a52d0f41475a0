"""Pages that open offline, and the report of `schedd simulate`."""
