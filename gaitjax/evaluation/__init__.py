"""Tasks, protocols, metrics and reports."""
