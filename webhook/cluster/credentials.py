"""Finds the cluster, and keeps our credentials for it fresh."""

import asyncio
import logging
import math
import os
import ssl
import time
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from kubernetes_asyncio import config
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import incluster_config

from webhook.documents import refuse_special_file
from webhook.errors import InputError
from webhook.wording import period

log = logging.getLogger(__name__)

# The kubelet replaces a projected token at least two minutes before it expires.
REFRESH_SECONDS = 60
_RETRY_SECONDS = 5
_PLUGIN_TIMEOUT_SECONDS = 60


class Credentials:
    """Where the API server is, and what each request to it must carry."""

    server: str
    authorization: str | None
    request_options: dict[str, Any]
    _tls: ssl.SSLContext

    def __init__(self, kubeconfig: Path | None) -> None:
        self.namespace = "default"  # the context's, which kubectl uses when it is given none
        self._files = _locate(kubeconfig)
        self._context: str | None = None
        self._certificates: bytes | None = None  # that `_tls` was made from
        self._loading = asyncio.Lock()
        self._tried_at = -math.inf
        self._good_for_seconds: float = REFRESH_SECONDS

    async def load(self) -> None:
        try:
            async with asyncio.timeout(_PLUGIN_TIMEOUT_SECONDS):
                self._adopt(await self._read())
        except Exception as error:  # The library lets a dozen kinds of error through.
            reason = f"can't be used to reach a cluster: {_describe(error)}"
            raise InputError(reason, source=self._files or "the pod's service account") from error

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(self._good_for_seconds)
            await self.refresh()

    async def refresh(self) -> None:
        """Reads the token file or runs the plugin again. If that fails, the old token stays."""
        async with self._loading:
            if time.monotonic() - self._tried_at < 1:  # One burst of 401s, one run of the plugin.
                return
            try:
                await self.load()
            except InputError as error:
                self._good_for_seconds = _RETRY_SECONDS
                log.warning("could not refresh credentials: %s", error)
            self._tried_at = time.monotonic()

    async def _read(self) -> Configuration:
        settings = Configuration()
        settings.host = ""  # In place of a default that would send our token to localhost.
        self._good_for_seconds = REFRESH_SECONDS
        if self._files is None:
            config.load_incluster_config(settings)
            return settings
        loader = await config.load_kube_config(self._files, self._context, settings)
        # A later `kubectl config use-context` must not move a running process to another cluster.
        current = loader.current_context or {}
        self._context = current["name"]
        self.namespace = current["context"].get("namespace") or "default"
        if expiry := getattr(loader, "exec_plugin_expiry", None):
            self._good_for_seconds = max((expiry.timestamp() - time.time()) * 0.8, 1)
        return settings

    def _adopt(self, settings: Configuration) -> None:
        if not settings.host or not settings.host.startswith(("https://", "http://")):
            raise ValueError("its cluster needs a server that starts with https://")
        # A TLS context holds one client certificate, so a renewed one needs a new context.
        # aiohttp reuses a connection only for requests with the very same one.
        files = filter(None, (settings.ssl_ca_cert, settings.cert_file))
        certificates = b"".join(Path(file).read_bytes() for file in files)
        if certificates != self._certificates:
            self._tls, self._certificates = _tls_context(settings), certificates
        self.server = settings.host
        self.authorization = settings.api_key.get("BearerToken", "").strip() or None
        self.request_options = {
            "ssl": self._tls,
            # aiohttp's own `trust_env` costs a thread hop on every call.
            "proxy": settings.proxy or proxy_for(settings.host),
            "server_hostname": settings.tls_server_name,
        }


def _tls_context(settings: Configuration) -> ssl.SSLContext:
    """Trusts what kubectl trusts. Python's default context depends on its version: from 3.13 it
    refuses a CA with no key identifiers, and before that, a CA that is an intermediate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if settings.ssl_ca_cert:
        context.load_verify_locations(settings.ssl_ca_cert)
    else:
        context.load_default_certs()
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    if not settings.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def proxy_for(server: str) -> str | None:
    """Reads $HTTPS_PROXY and $NO_PROXY as kubectl does: ranges work, and loopback is direct."""
    url, proxies = urlsplit(server), getproxies()
    if url.hostname == "localhost" or proxy_bypass(url.netloc):
        return None
    for direct in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with suppress(ValueError):  # One of the two is a name, which was dealt with above.
            if ip_address(url.hostname or "") in ip_network(direct.strip(), strict=False):
                return None
    return proxies.get(url.scheme)


def _locate(kubeconfig: Path | None) -> str | None:
    """The kubeconfig files to read, joined as in $KUBECONFIG. None means the pod's own account."""
    if kubeconfig is not None:
        refuse_special_file(kubeconfig)
        if not kubeconfig.is_file():
            raise InputError("no such kubeconfig file", source=str(kubeconfig))
        return str(kubeconfig)
    token = Path(incluster_config.SERVICE_TOKEN_FILENAME)
    if os.environ.get("KUBERNETES_SERVICE_HOST") and token.exists():
        return None
    files = os.environ.get("KUBECONFIG") or "~/.kube/config"
    if not any(Path(file).expanduser().is_file() for file in files.split(os.pathsep)):
        raise InputError(
            f"no cluster to connect to: this is not a pod with a service account token, and "
            f"{files} does not exist. Pass --kubeconfig."
        )
    return files


def _describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"its credential plugin gave no answer in {period(_PLUGIN_TIMEOUT_SECONDS)}"
    if isinstance(error, TypeError | AttributeError | KeyError | AssertionError):
        return "it is not a kubeconfig with clusters, contexts and a current-context"
    return " ".join(str(error).split())
