"""Parameters that several commands have."""

from typing import Annotated

from cyclopts import Parameter

AsJson = Annotated[bool, Parameter(name="--json", help="Print the result as JSON.")]
Word = Annotated[str, Parameter(name="FILE_OR_COMMAND")]
FLAT = Parameter(name="*")  # A dataclass's fields are the flags.
