from tests.tasks.shortcuts import forked_workers, migrated, undrawn  # noqa: F401
