"""Random changes to a piece of a scan. Each is a function from a piece to a new one."""
