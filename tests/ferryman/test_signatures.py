"""libsodium takes a signature and its text as one string, and reads a key of any length."""

from typing import NamedTuple

from nacl.signing import SigningKey

from marvin_watch.ferryman.signatures import Keyring, Signature, Signer


class Note(NamedTuple):
    text: str
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self):
        return self.text


def test_only_a_signature_and_a_key_of_the_right_size_verify():
    key = SigningKey.generate()
    signer = Signer("alpha", key)
    note = signer.sign(Note("not approved"))

    def verdict(record, public_key=signer.public_key):
        return Keyring({"alpha": public_key}, frozenset()).verify(record)

    assert verdict(note) is Signature.VALID and note.signature == key.sign(b"not approved").signature.hex()
    assert verdict(note._replace(text="approved", signature=note.signature + b"not ".hex())) is Signature.INVALID
    assert verdict(note, signer.public_key + "00") is verdict(note, signer.public_key[:-2]) is Signature.INVALID
