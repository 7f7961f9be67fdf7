"""Reading and writing users' caption files."""
