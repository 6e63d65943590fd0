"""The certificate that the server presents, which can change while it runs."""

import asyncio
import logging
import os
import ssl
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography import x509

from webhook.documents import refuse_special_file
from webhook.errors import InputError

log = logging.getLogger(__name__)


class ServerCertificate:
    """Listen with `context`: each handshake gets the newest good pair, and fails until one loads.

    With `client_ca_file`, a client's certificate is verified if it presents one. The kubelet's
    probes have none, so demanding one is left to the routes that need it.
    """

    def __init__(self, client_ca_file: Path | None = None) -> None:
        self.expires_at: float | None = None
        """When the certificate in use expires, in Unix time."""
        self._client_ca = None if client_ca_file is None else _read(client_ca_file)
        self._pair: tuple[bytes, bytes] | None = None
        self._current: ssl.SSLContext | None = None
        try:
            self.context = self._new_context()
        except (ssl.SSLError, ValueError) as error:
            raise InputError("holds no PEM certificate", source=str(client_ca_file)) from error
        self.context.sni_callback = self._hand_over

    @property
    def loaded(self) -> bool:
        return self._current is not None

    def load(self, cert_pem: bytes, key_pem: bytes) -> None:
        """Serves this pair from now on, or raises InputError and keeps the one in use."""
        if (cert_pem, key_pem) == self._pair:
            return
        try:
            leaf = x509.load_pem_x509_certificates(cert_pem)[0]
        except ValueError as error:
            raise InputError("tls.crt is not a PEM certificate") from error
        expiry = leaf.not_valid_after_utc
        if expiry.timestamp() < time.time():
            raise InputError(f"tls.crt expired on {expiry:%Y-%m-%d %H:%M} UTC")
        context = self._new_context()  # A failed load would spoil a context that is in use.
        try:
            with _as_file(cert_pem + b"\n" + key_pem) as path:
                context.load_cert_chain(path, password="")  # Never prompt.
        except ssl.SSLError as error:
            raise InputError(_explain(error)) from error
        self._current, self._pair = context, (cert_pem, key_pem)
        self.expires_at = expiry.timestamp()
        log.info("serving certificate %x, which expires at %s", leaf.serial_number, expiry)

    def load_folder(self, folder: Path) -> None:
        """`load`, from the tls.crt and tls.key in a folder."""
        paths = folder / "tls.crt", folder / "tls.key"
        for path in paths:
            refuse_special_file(path)
        pair = [_read(path) for path in paths]
        try:
            self.load(*pair)
        except InputError as error:
            raise InputError(error.reason, source=str(folder)) from error

    async def watch_folder(self, folder: Path, every_seconds: float = 1) -> None:
        """Follows the folder for ever.

        It compares contents, so it needn't care how they change: in place, one file at a time, or
        by the kubelet's swap of the `..data` symlink.
        """
        complaint = None
        while True:
            try:
                self.load_folder(folder)
                complaint = None
            except (InputError, OSError) as error:
                if str(error) != complaint:
                    outcome = "keeping the last good one" if self.loaded else "waiting for one"
                    log.warning("can't load a certificate, %s: %s", outcome, error)
                complaint = str(error)
            await asyncio.sleep(every_seconds)

    def _new_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        # A resumed session would skip the certificates, on both sides.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        if self._client_ca is not None:
            context.verify_mode = ssl.CERT_OPTIONAL
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the CA may be an intermediate
            context.load_verify_locations(cadata=self._client_ca.decode("ascii", "ignore"))
        return context

    def _hand_over(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> int | None:
        """OpenSSL calls this in every handshake, whether or not the client sent a name."""
        if self._current is None:
            return ssl.ALERT_DESCRIPTION_HANDSHAKE_FAILURE
        connection.context = self._current
        return None


def _read(path: Path) -> bytes:
    try:
        # Whatever byte order mark and line endings an editor left, OpenSSL gets plain PEM.
        return path.read_text("utf-8-sig", errors="replace").encode()
    except OSError as error:
        raise InputError(f"can't be read: {error.strerror}", source=str(path)) from error


def _explain(error: ssl.SSLError) -> str:
    if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
        return "tls.key is not the key of tls.crt"
    if error.reason in ("EE_KEY_TOO_SMALL", "CA_KEY_TOO_SMALL", "CA_MD_TOO_WEAK"):
        return f"tls.crt is too weak for OpenSSL ({error.reason})"
    return "tls.key is not an unencrypted PEM private key"


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """The ssl module reads keys only from a path. On Linux this one is never on a disk."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("tls"), "wb", buffering=0) as memory:
            memory.write(content)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name
