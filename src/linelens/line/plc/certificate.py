"""The OPC UA server's own certificate. Strict clients refuse one that lacks the address they connected to."""

import ipaddress
import socket
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from asyncua.crypto.cert_gen import dump_private_key_as_pem, generate_private_key, generate_self_signed_app_certificate
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID

from linelens.core.files import replacing


def own_certificate(folder: Path, application: str, host: str) -> tuple[Path, Path]:
    """The files of a self-signed certificate and its key. It is made anew if it has expired or lacks a name."""
    folder.mkdir(mode=0o700, exist_ok=True)
    certificate_file, key_file = folder / "certificate.der", folder / "private-key.pem"
    if not key_file.exists():
        _write(key_file, dump_private_key_as_pem(generate_private_key()))
    key = cast(RSAPrivateKey, load_pem_private_key(key_file.read_bytes(), None))
    names = [x509.UniformResourceIdentifier(application), x509.DNSName(socket.gethostname()), *_names_of(host)]
    if certificate_file.exists():
        old = x509.load_der_x509_certificate(certificate_file.read_bytes())
        old_names = old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        is_current = old.not_valid_before_utc <= datetime.now(UTC) < old.not_valid_after_utc
        if is_current and old.public_key() == key.public_key() and set(names) <= set(old_names):
            return certificate_file, key_file
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    subject = {"organizationName": "linelens"}
    new = generate_self_signed_app_certificate(key, application, subject, list(dict.fromkeys(names)), uses)
    _write(certificate_file, new.public_bytes(Encoding.DER))
    return certificate_file, key_file


def _names_of(host: str) -> list[x509.GeneralName]:
    """The host as it is written, and its addresses. For "all interfaces", those of this PC's name."""
    names: list[x509.GeneralName] = []
    try:
        if not (address := ipaddress.ip_address(host or "0.0.0.0")).is_unspecified:
            return [x509.IPAddress(address)]
        host, names = socket.gethostname(), [x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    except ValueError:
        names = [x509.DNSName(host)]
    with suppress(OSError):
        names += [x509.IPAddress(ipaddress.ip_address(each)) for each in socket.gethostbyname_ex(host)[2]]
    return names


def _write(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)
