"""The list of encoders."""


def models() -> None:
    """List the encoders."""
