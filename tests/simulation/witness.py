"""What the world tells of itself. This is the truth, whatever any watcher believes."""


class Witness:
    def landed(self, machine, path, file):
        """A file reached this machine's disk."""

    def relinked(self, machine):
        """It fell asleep, woke, was cut off or came back."""

    def clock_stepped(self, machine, step):
        """Its wall clock was set."""

    def watcher_changed(self, machine):
        """Its watcher started or stopped."""

    def taking(self, machine):
        """Its watcher takes the lease for a successor."""

    def started(self, child):
        """A successor's process began."""

    def ended(self, child):
        """A successor's process ended, or was called off."""

    def alerted(self, machine, alert):
        """The human got an alert."""
