"""Downloads."""


def fetch() -> None:
    """Download open inputs."""
