"""The front end: from a function's syntax tree to kernel IR text. It knows no types."""
