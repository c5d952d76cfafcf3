"""Ed25519 signatures over a record's signed text."""

from enum import StrEnum
from typing import Any, NamedTuple, Protocol, SupportsBytes, TypeVar

# Not `nacl.signing`, which loads the rest of PyNaCl for every heartbeat. These leave it to us to check the sizes.
from nacl.bindings import crypto_sign, crypto_sign_open, crypto_sign_seed_keypair
from nacl.exceptions import CryptoError

from marvin_watch.ferryman.names import fold

KEY_BYTES, _SIGNATURE_BYTES = 32, 64


class Signature(StrEnum):
    VALID = "valid"
    INVALID = "invalid"
    UNSIGNED = "unsigned"
    UNKNOWN_SIGNER = "unknown_signer"
    UNREADABLE = "unreadable"


class Signed(Protocol):
    @property
    def signed_by(self) -> str | None: ...
    @property
    def signature(self) -> str | None: ...
    def signed_text(self) -> str: ...


S = TypeVar("S", bound=Signed)


class Keyring(NamedTuple):
    """Public keys by canonical name, and the names whose text may reach a prompt."""

    keys: dict[str, str]
    trusted: frozenset[str]

    def verify(self, record: Signed) -> Signature:
        if record.signed_by is None or record.signature is None:
            return Signature.UNSIGNED
        key = self.keys.get(fold(record.signed_by))
        if not key:
            return Signature.UNKNOWN_SIGNER
        try:
            signed = _unhex(record.signature, _SIGNATURE_BYTES) + record.signed_text().encode()
            crypto_sign_open(signed, _unhex(key, KEY_BYTES))
        except (CryptoError, ValueError):
            return Signature.INVALID
        return Signature.VALID

    def trusts(self, name: str | None) -> bool:
        return fold(name or "") in self.trusted


class Signer(NamedTuple):
    name: str
    key: SupportsBytes  # The seed.

    @property
    def public_key(self) -> str:
        return crypto_sign_seed_keypair(bytes(self.key))[0].hex()

    def sign(self, record: S) -> S:
        _, secret = crypto_sign_seed_keypair(bytes(self.key))
        signature = crypto_sign(record.signed_text().encode(), secret)[:_SIGNATURE_BYTES].hex()
        fields: Any = record
        signed: S = fields._replace(signed_by=self.name, signature=signature)
        return signed


def lines(*items: str | int | bool | None) -> str:
    """Ferryman's signed text: one item a line, with nothing escaped."""
    return "\n".join(
        ["" if item is None else "true" if item is True else "false" if item is False else str(item) for item in items]
    )


def _unhex(text: str, size: int) -> bytes:
    if len(text) != 2 * size or not text.isalnum():  # bytes.fromhex would skip white space.
        raise ValueError("not hex of that size")
    return bytes.fromhex(text)
