"""Where in a sweep's folder agents and text searches keep their journals."""

import hashlib
import json
from dataclasses import astuple

from nextprobe.tasks.setup.manifest import Manifest, Trial


def agent_folder(trial: Trial, attempt: int) -> str:
    """An attempt's own. A harness may see the path, so it names no problem."""
    return f"agents/{_digest(trial)}-{attempt}"


def text_folder(trial: Trial) -> str:
    """All attempts at a text trial share it."""
    return f"texts/{_digest(trial)}"


def journal_folders(manifest: Manifest, trial: Trial, attempt: int) -> list[str]:
    """Those that an attempt reads or writes."""
    if not any(arm.is_journalled() for arm in manifest.settings.arms if arm.name == trial.arm):
        return []
    if manifest.domains:
        return [text_folder(trial)]
    return [agent_folder(trial, number) for number in range(1, attempt + 1)]


def _digest(trial: Trial) -> str:
    return hashlib.sha256(json.dumps(astuple(trial)).encode()).hexdigest()[:16]
