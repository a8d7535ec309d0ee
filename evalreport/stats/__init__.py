"""Statistics on plain arrays, with no knowledge of tasks or reports."""
