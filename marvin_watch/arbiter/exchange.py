"""Reading and swapping claims: signed on the way out, and believed only if a trusted name signed them."""

from contextlib import suppress

from marvin_watch.arbiter.claims import EMPTY, VERSION, Claim, Reading, Standing
from marvin_watch.arbiter.store import ArbiterError, open_store, place_of
from marvin_watch.channel import codec
from marvin_watch.channel.names import shown
from marvin_watch.channel.signatures import Signature, Signer
from marvin_watch.project.keys import local_keys
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership
from marvin_watch.system import native


class Exchange:
    """Every call waits for the network."""

    def __init__(self, project: Project, seconds: float) -> None:
        assert project.arbiter
        self._project, self._name = project, place_of(project.arbiter.name)
        self._store = open_store(project.arbiter, project.home, seconds)

    def read(self) -> Reading:
        asked, stored = native.elapsed(), self._store.read()
        claim = self._believed(stored.content) if stored else None
        stranger = self._stranger(stored.content) if stored and not claim else ""
        return Reading(stored.version if stored else EMPTY, claim, asked, native.elapsed(), stranger)

    def swap(self, expected: str, claim: Claim, signer: Signer) -> tuple[Reading, bool]:
        """What is there afterwards, and whether it is this claim. Raises ArbiterError if nothing has moved."""
        asked, claim = native.elapsed(), signer.sign(claim._replace(name=self._name))
        try:
            if version := self._store.swap(None if expected == EMPTY else expected, codec.encode(claim)):
                return Reading(version, claim, asked, native.elapsed()), True
            failure = ArbiterError("refuses a write that it should accept", "Run `marvin-watch doctor`.")
        except ArbiterError as error:
            failure = error  # It may have landed all the same.
        if (reading := self.read()).version == expected:
            raise failure
        return reading, reading.claim == claim

    def _stranger(self, content: bytes) -> str:
        with suppress(ValueError):
            claim, keyring = codec.decode(Claim, content), read_membership(self._project).keyring
            if claim.name == self._name and keyring.verify(claim) is Signature.UNKNOWN_SIGNER:
                return shown(claim.signed_by or "")
        return ""

    def _believed(self, content: bytes) -> Claim | None:
        with suppress(ValueError):
            claim, keyring = codec.decode(Claim, content), read_membership(self._project).keyring
            trusted = keyring.trusts(claim.signed_by) or claim.signed_by in local_keys(self._project)
            fits = (claim.version, claim.name) == (VERSION, self._name) and claim.standing in tuple(Standing)
            if trusted and fits and claim.number and keyring.verify(claim) is Signature.VALID:
                return claim
        return None
