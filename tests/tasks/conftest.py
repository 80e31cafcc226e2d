from tests.tasks.shortcuts import migrated, undrawn  # noqa: F401
