"""The Dagster UI and daemon for one study."""

import os
import socket
import sys
from pathlib import Path
from typing import NoReturn

from histo_assets.defs.instance import dagster_home
from histo_assets.environment import STUDY_VARIABLE, child_environment
from histo_assets.errors import HistoError
from histo_assets.study import Study

# It advises `dg dev`, which needs a project folder that a study is not.
_KNOWN_WARNING = "ignore:Function `dev_command`"


def serve(study: Study, port: int) -> NoReturn:
    """Only on loopback: the UI has no login."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        # Dagster would go on without its webserver.
        raise HistoError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Give another --port."
        ) from None
    home = dagster_home(study.folder)
    # Dagster starts its daemon and webserver as programs, which must be this environment's.
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    variables = child_environment(**{STUDY_VARIABLE: str(study.folder)}, DAGSTER_HOME=str(home), PATH=path)
    arguments = ["--module-name", "histo_assets.definitions", "--host", "127.0.0.1", "--port", str(port)]
    os.chdir(home)
    os.execve(
        sys.executable,
        [sys.executable, "-W", _KNOWN_WARNING, "-m", "dagster", "dev", *arguments, "--log-level", "warning"],
        variables,
    )
