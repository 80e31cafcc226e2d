"""Models' keys from Prefect's Secret blocks, for workers whose environment has none."""

import os
from contextlib import suppress

from prefect import get_client
from prefect.exceptions import ObjectNotFound

from nextprobe.core.model.settings import KEY_VARIABLE
from nextprobe.tasks.setup.settings import Sweep

HARNESS_VARIABLES: dict[str | None, str] = {"claude_code": "ANTHROPIC_API_KEY"}


def load_keys(settings: Sweep) -> None:
    """Fill each missing key variable from the Secret of its name: OPENAI_API_KEY's is
    openai-api-key. Processes that were started earlier do not see it."""
    for keys in settings.models().values():
        usual = HARNESS_VARIABLES.get(getattr(keys, "harness", None), KEY_VARIABLE)
        if not os.environ.get(variable := keys.api_key_env or usual):
            with get_client(sync_client=True) as client, suppress(ObjectNotFound):
                name = variable.lower().replace("_", "-")
                if key := client.read_block_document_by_name(name, "secret").data.get("value"):
                    os.environ[variable] = str(key)
