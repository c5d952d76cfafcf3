"""Ed25519 signatures over a record's signed text."""

from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, TypeVar

from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from marvin_watch.channel.names import fold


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
            _verify_key(key).verify(record.signed_text().encode(), _unhex(record.signature))
        except (CryptoError, ValueError):
            return Signature.INVALID
        return Signature.VALID

    def trusts(self, name: str | None) -> bool:
        return fold(name or "") in self.trusted


class Signer(NamedTuple):
    name: str
    key: SigningKey

    @property
    def public_key(self) -> str:
        return bytes(self.key.verify_key).hex()

    def sign(self, record: S) -> S:
        signature = self.key.sign(record.signed_text().encode()).signature.hex()
        fields: Any = record
        signed: S = fields._replace(signed_by=self.name, signature=signature)
        return signed


def lines(*items: str | int | bool | None) -> str:
    """Ferryman's signed text: one item a line, with nothing escaped."""
    return "\n".join(
        ["" if item is None else "true" if item is True else "false" if item is False else str(item) for item in items]
    )


@lru_cache(maxsize=256)
def _verify_key(key: str) -> VerifyKey:
    return VerifyKey(_unhex(key))


def _unhex(text: str) -> bytes:
    if not text.isalnum():  # bytes.fromhex would skip white space.
        raise ValueError("not hex")
    return bytes.fromhex(text)
