"""An empty network namespace: nothing can leave it, and the kernel counts each attempt."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from histo_assets_tests.conftest import require

_LOOPBACK_UP = (
    "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"
)
# A name server on loopback would be asked at a port that is closed here.
_ATTEMPTS = ("OutNoRoutes", "Ip6OutNoRoutes", "NoPorts", "Udp6NoPorts")


class Namespace:
    def __init__(self, pid, variables):
        self._pid = pid
        # These would hide an attempt, by preventing it or by sending it to loopback.
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().endswith(("_PROXY", "_OFFLINE", "_TELEMETRY"))
            and name not in ("CI", "DO_NOT_TRACK")
        }
        self._environment = kept | variables

    def start(self, *command, **options):
        entered = ["nsenter", f"--net=/proc/{self._pid}/ns/net", *map(str, command)]
        return subprocess.Popen(entered, env=self._environment, text=True, **options)

    def run(self, *command, check=True):
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = process.communicate()[0]
        assert not check or process.returncode == 0, output
        return output

    def switch_on_loopback(self):
        self.run(sys.executable, "-c", _LOOPBACK_UP)

    def attempts(self):
        lines = [line.split() for line in Path(f"/proc/{self._pid}/net/snmp").read_text().splitlines()]
        counts = [
            pair
            for names, values in zip(lines[::2], lines[1::2], strict=True)
            for pair in zip(names, values, strict=True)
        ]
        for path in Path(f"/proc/{self._pid}/net").glob("snmp6"):
            counts += [line.split() for line in path.read_text().splitlines()]
        return sum(int(value) for name, value in counts if name in _ATTEMPTS)


@contextmanager
def empty_network(variables):
    command = ["unshare", "--net", "sh", "-c", "echo; read _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        require(holder.stdout.readline(), "needs the right to make a network namespace")
        yield Namespace(holder.pid, variables)
