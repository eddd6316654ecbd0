"""The keys of a local cluster. Without its own, any user of the machine could send it code."""

import ssl
from contextlib import suppress
from typing import Any

from distributed import Security


class LocalSecurity(Security):
    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_own_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_own_sockets(super().get_listen_args(role))


def _with_own_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    arguments["ssl_context"].sslsocket_class = _Socket
    return arguments


class _Socket(ssl.SSLSocket):
    """Python leaves a broken pipe in OpenSSL's error queue (CPython issue 148594).

    The thread's next read would then fail on a sound connection, and a worker would leave.
    """

    def close(self) -> None:
        super().close()
        with suppress(ssl.SSLError):  # This failure empties the queue.
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")
