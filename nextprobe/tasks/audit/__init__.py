"""Whether a sweep's folder can be trusted. Nothing here changes a file."""

from nextprobe.tasks.audit.findings import Audit
from nextprobe.tasks.audit.run import verify

__all__ = ["Audit", "verify"]
