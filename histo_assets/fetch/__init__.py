"""Downloads of open inputs."""
