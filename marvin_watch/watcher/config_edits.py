"""Taking up a config that was saved under a running watcher, and telling the human of one that cannot be."""

import time
from contextlib import suppress

from marvin_watch.base.errors import MarvinError, as_ours
from marvin_watch.base.times import SECOND
from marvin_watch.policy.alerts import Kind
from marvin_watch.project.config import contents, remember, saved_layers
from marvin_watch.project.in_force import Config, note_variables, read_edit
from marvin_watch.watcher.engine import Engine

# A save can take several writes, and each may leave a valid file. So it has to stand unchanged for a while.
_TAKEN_UP_AFTER = SECOND
# A slip that is mended at once is not worth an alert.
_TOLD_AFTER = 3 * SECOND


class ConfigEdits:
    def __init__(self, engine: Engine, config: Config) -> None:
        self._engine, self._home = engine, engine.project.home
        self._in_force = config.layers
        self._seen: list[bytes] | None = contents(config.layers)
        self._seen_at = time.monotonic_ns()
        self._fault: MarvinError | None = None
        self._logged = self._told = self.asked = False  # `asked`: by a signal, so the save is known to be complete.
        if not engine.dry_run:
            remember(self._home, config.layers)
            note_variables(self._home)

    def before_tick(self) -> None:
        asked, self.asked, self._fault = self.asked, False, None
        saved = self._saved()
        if saved != self._seen:
            self._seen, self._seen_at, self._logged = saved, time.monotonic_ns(), False
        if saved == contents(self._in_force) and not (asked or self._told):
            return
        if asked or self._has_stood(_TAKEN_UP_AFTER):
            try:
                config = read_edit(self._engine.project)
            except (MarvinError, OSError) as error:
                self._fault = as_ours(error)
            else:
                if contents(config.layers) == saved:
                    self._in_force, self._told = config.layers, False
                    self._engine.reconfigure(config.project, config.settings)

    def after_tick(self) -> int | None:
        """Returns how soon to look again. Only a tick shows that the folder is still ours to write in."""
        if not self._engine.dry_run:
            remember(self._home, self._in_force)
        if self._fault and not self._logged:
            self._logged = True
            self._engine.log("warning", f"The old config stays in force. {self._fault}")
        if self._fault and not self._told and self._has_stood(_TOLD_AFTER):
            self._told = True
            next_step = f"{self._fault.remedy} Until then the last good config stays in force.".strip()
            self._engine.tell(Kind.FAULT, "the config cannot be used", self._fault.cause, next_step)
        if self._seen == contents(self._in_force) and not self._told:
            return None
        # No event comes for a file that is closed, or that returns.
        return _TOLD_AFTER if self._told and self._fault else _TAKEN_UP_AFTER // 2

    def _saved(self) -> list[bytes] | None:
        with suppress(OSError):  # Reading the edit has words for it.
            return contents(saved_layers(self._home))
        return None

    def _has_stood(self, duration: int) -> bool:
        return time.monotonic_ns() - self._seen_at >= duration
