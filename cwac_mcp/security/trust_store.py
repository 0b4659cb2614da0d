"""The private CAs that SSL_CERT_FILE and SSL_CERT_DIR name, which are trusted in addition to the default roots.

Chromium on Linux reads extra roots only from `$HOME/.pki/nssdb`, so it is started with another HOME. It then verifies
host names and dates as usual, which its flags for ignoring certificate errors would not. The database is written with
the NSS library that Chromium itself needs, because few machines have `certutil`.
"""

import ctypes
import hashlib
import os
import re
import ssl
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_char_p, c_int, c_uint, c_ulong, c_void_p
from functools import cache
from pathlib import Path

import platformdirs
lazy import httpx2

from cwac_mcp.model.errors import SetupError

CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_PEM_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_XDG_DEFAULTS = {"XDG_CONFIG_HOME": ".config", "XDG_CACHE_HOME": ".cache", "XDG_DATA_HOME": ".local/share"}
_FONT_PATHS = (".fonts", ".fonts.conf")
_lock = threading.Lock()
"""NSS has one database open for the whole process."""


@cache
def _read_certificates(variable: str, value: str) -> frozenset[bytes]:
    """Return the DER certificates at the paths in `value`, which is that of the environment `variable`."""
    certificates: set[bytes] = set()
    paths = [Path(value)]
    if variable == "SSL_CERT_DIR":
        paths = [path for directory in value.split(os.pathsep) if directory for path in Path(directory).glob("*")]
    for path in paths:
        with suppress(OSError, ValueError):
            pem_blocks = _PEM_CERTIFICATE.findall(path.read_text(encoding="latin-1")) if path.is_file() else []
            certificates.update(map(ssl.PEM_cert_to_DER_cert, pem_blocks))
    return frozenset(certificates)


def read_ca_variable(variable: str) -> frozenset[bytes]:
    """Return the DER certificates at the paths in the environment `variable`. Raises SetupError if it has none."""
    if certificates := _read_certificates(variable, value := os.environ[variable]):
        return certificates
    raise SetupError(f"{variable} is {value}, which has no readable PEM certificate. Correct it, or unset it.")


def get_ca_certificates() -> tuple[bytes, ...]:
    """Return the DER certificates of both variables, sorted. As in OpenSSL, a path that has none is ignored."""
    return tuple(sorted({der for name in CA_VARIABLES for der in _read_certificates(name, os.environ.get(name, ""))}))


def get_tls_context(*, verify: bool) -> ssl.SSLContext:
    """Return the TLS context for Python's clients. Loading the roots is slow, so callers share it."""
    return _create_tls_context(verify, get_ca_certificates())


@cache
def _create_tls_context(verify: bool, certificates: tuple[bytes, ...]) -> ssl.SSLContext:
    context = httpx2.create_ssl_context(verify=verify, trust_env=False)
    for certificate in certificates:
        with suppress(ssl.SSLError):  # One corrupt certificate must not disable the rest.
            context.load_verify_locations(cadata=certificate)
    return context


class _SecItem(ctypes.Structure):
    _fields_ = (("type", c_int), ("data", c_char_p), ("length", c_uint))


def get_browser_environment() -> dict[str, str]:
    """Return the variables that make Chromium trust the private CAs: none if there is no such CA, or not on Linux.

    It blocks while it writes the database, once for each set of certificates. Raises SetupError.
    """
    certificates = get_ca_certificates()
    if not certificates or sys.platform != "linux":
        return {}
    user_home = Path.home()
    xdg = {name: os.environ.get(name) or str(user_home / default) for name, default in _XDG_DEFAULTS.items()}
    user_databases = [user_home / ".pki/nssdb", Path(xdg["XDG_DATA_HOME"], "pki/nssdb")]
    user_database = next((path for path in user_databases if (path / "cert9.db").is_file()), None)
    digest = hashlib.sha256(b"".join([*certificates, f"{user_home}\0{user_database}".encode()])).hexdigest()[:32]
    home = platformdirs.user_cache_path("cwac-mcp", appauthor=False) / "nss-v2" / digest
    with _lock:
        if not home.is_dir():
            try:
                _create_home(home, certificates, user_home, user_database)
            except OSError as error:
                if not home.is_dir():  # Otherwise another process created it first.
                    raise SetupError(
                        f"The CAs of SSL_CERT_FILE and SSL_CERT_DIR cannot be stored for the browser in {home.parent}: "
                        f"{error}. Set XDG_CACHE_HOME to a writable directory, or unset both variables."
                    ) from None
    return xdg | {"HOME": str(home)}


def _create_home(home: Path, certificates: Sequence[bytes], user_home: Path, user_database: Path | None) -> None:
    """Create `home` atomically, with a database of `certificates` that also loads `user_database` read-only."""
    home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent) as temporary_directory:
        draft = Path(temporary_directory, "home")
        database = draft / ".pki/nssdb"
        database.mkdir(parents=True)
        _import_certificates(database, certificates)
        modules = database / "pkcs11.txt"
        module_text = modules.read_text().replace(str(draft), str(home))
        if user_database:
            module_text += (
                "library=libsoftokn3.so\nname=User database\n"
                f"parameters=configdir='sql:{user_database}' tokenDescription='User database' flags=readOnly\n\n"
            )
        modules.write_text(module_text)
        for name in _FONT_PATHS:
            (draft / name).symlink_to(user_home / name)
        draft.rename(home)


def _import_certificates(database: Path, certificates: Sequence[bytes]) -> None:
    """Create an NSS `database` that trusts the DER `certificates` for TLS servers. Raises OSError."""
    nss = ctypes.CDLL("libnss3.so")
    for name in ("PK11_GetInternalKeySlot", "CERT_GetDefaultCertDB", "CERT_NewTempCertificate"):
        getattr(nss, name).restype = c_void_p

    def call_checked(name: str, *arguments: object) -> None:
        if getattr(nss, name)(*arguments):
            raise OSError(f"{name} failed with NSS error {nss.PR_GetError()}")

    call_checked("NSS_InitReadWrite", b"sql:" + bytes(database))
    slot, handle = c_void_p(nss.PK11_GetInternalKeySlot()), c_void_p(nss.CERT_GetDefaultCertDB())
    try:
        call_checked("PK11_InitPin", slot, None, b"")
        trust = (c_uint * 3)()
        for index, der in enumerate(certificates):
            item = _SecItem(0, der, len(der))
            certificate = c_void_p(nss.CERT_NewTempCertificate(handle, ctypes.byref(item), None, 0, 1))
            if certificate:  # Null for a corrupt one, which must not disable the rest.
                try:
                    # A self-signed server certificate is trusted as a peer, and not as an issuer.
                    usage = b"C,," if nss.CERT_IsCACert(certificate, None) else b"P,,"
                    call_checked("CERT_DecodeTrustString", trust, usage)
                    call_checked("PK11_ImportCert", slot, certificate, c_ulong(0), b"ca-%d" % index, 0)
                    call_checked("CERT_ChangeCertTrust", handle, certificate, trust)
                finally:
                    nss.CERT_DestroyCertificate(certificate)
    finally:
        nss.PK11_FreeSlot(slot)
        nss.NSS_Shutdown()
