"""Decides whether the other end of a loopback TCP connection belongs to this process's user."""

import ipaddress
import os
import sys
from collections import deque
from contextlib import suppress
from itertools import chain
from pathlib import Path

import psutil

type Address = tuple[str, int]

TCP_ESTABLISHED = "01"
TABLE_READ_ATTEMPTS = 3

_last_client: deque[psutil.Process] = deque(maxlen=1)
"""Checked first, since one client opens many connections."""


def is_own_connection(client: Address, server: Address) -> bool:
    """Return whether this user owns the established socket from `client` to `server`. An unknown owner gives False."""
    if sys.platform == "linux":
        return find_socket_uid(client, server) == os.geteuid()
    return is_held_by_own_process(client, server)


def find_socket_uid(client: Address, server: Address) -> int | None:
    """Return the uid that Linux records for the established socket from `client` to `server`, or None.

    Other states are ignored, because a socket that its owner has closed is listed with uid 0.
    """
    tables = {"tcp": "", "tcp6": "::ffff:"}  # Some runtimes connect to an IPv4 address from an IPv6 socket.
    for _ in range(TABLE_READ_ATTEMPTS):  # The kernel can skip a row while other sockets open and close.
        for name, prefix in tables.items():
            expected = [*(_encode_address(prefix + host, port) for host, port in (client, server)), TCP_ESTABLISHED]
            with suppress(FileNotFoundError), Path("/proc/net", name).open(encoding="ascii") as table:
                for row in table:
                    if (fields := row.split())[1:4] == expected:
                        return int(fields[7])
    return None


def _encode_address(host: str, port: int) -> str:
    """Return the address as /proc/net/tcp prints it: 32-bit words in the machine's byte order."""
    packed = ipaddress.ip_address(host).packed
    words = (int.from_bytes(packed[start : start + 4], sys.byteorder) for start in range(0, len(packed), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"


def is_held_by_own_process(client: Address, server: Address) -> bool:
    """Return whether a process of this user holds the socket from `client` to `server`.

    macOS and Windows show an unprivileged user the sockets of a process, but not the owner of a socket.
    """
    username = psutil.Process().username()
    for process in chain(list(_last_client), psutil.process_iter()):
        with suppress(psutil.Error):
            if process.username() == username and any(
                [(host.removeprefix("::ffff:"), port) for host, port in (one.laddr, one.raddr)] == [client, server]
                for one in process.net_connections("tcp")
                if one.status == psutil.CONN_ESTABLISHED
            ):
                _last_client.append(process)
                return True
    return False
