"""The ways in which a model gives no reply. Messages are clauses, to stand inside a sentence."""

from nextprobe.core.errors import InputError


class ModelError(Exception):
    """No reply came, and the client has done all the retrying that is of use."""

    def at_outset(self, subject: str) -> Exception:
        """The error for a user whose work has not begun, and so should not begin."""
        if isinstance(self, Outage):
            remedy = "Check the endpoint's address, or try again later"
            return ConnectionError(f"{subject} cannot begin: {self}. {remedy}.")
        return InputError(f"{subject} cannot begin: {self}.")


class Refused(ModelError):
    """The endpoint will not serve this key, model or request."""


class Overflow(Refused):
    """The conversation is longer than the model's context."""


class Outage(ModelError):
    """The endpoint is not serving now."""


class Unreachable(Outage):
    """Nothing answers at the address, or something that is no model. The address may be wrong."""


class LimitReached(ModelError):
    """The cap on calls or cost allows no further call."""
