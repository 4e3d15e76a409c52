"""The manual's commands that are not run, and why. The options of `histo` are still parsed."""

EXCUSES = {
    r"^(make|source|git|cd|pip|pipx|uv|python3? -m (venv|pip)) ": "installs; `.ci/run` and packaging/ do so",
    r"^python -m (benchmarks|histo_assets_tests)": "takes too long, needs a GPU, or rewrites the test data",
    r"^(\w+=\S+ )*pytest ": "is this suite",
    r"\b(docker|kubectl|helm) ": "needs a container runtime or a cluster",
    r"^histo fetch |://": "needs the network; other tests use a local server",
    r"^histo ui ": "serves until it is stopped; defs/ runs it",
    r"^histo demo\b": "takes minutes; cli/ runs it",
}
