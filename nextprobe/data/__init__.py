"""Read-only files that ship with the package."""
