"""Real Syncthing instances that share one folder over loopback, or between hosts of `network.py`."""

import json
import subprocess
from copy import deepcopy
from xml.etree import ElementTree

from tests.real.daemons import PROGRAMS, ask, serve
from tests.support.servers import free_port
from tests.support.site import environment

_SWITCHED_OFF = (
    *("globalAnnounceEnabled", "localAnnounceEnabled", "relaysEnabled", "natEnabled", "announceLANAddresses"),
    *("crashReportingEnabled", "startBrowser", "setLowPriority"),
)
_OPTIONS = dict.fromkeys(_SWITCHED_OFF, "false") | {
    "stunKeepaliveStartS": "0",
    "autoUpgradeIntervalH": "0",
    "urAccepted": "-1",
    "reconnectionIntervalS": "5",
}


class Syncthing:
    def __init__(self, home, folder, host=None):
        """On a host, it cannot be asked anything."""
        self.home, self.folder, self._host = home, folder, host
        self._port, self._api_port, self._daemon = free_port(), free_port(), None
        self._address = f"tcp://{host.address('folder') if host else '127.0.0.1'}:{self._port}"
        (folder / ".stfolder").mkdir(parents=True)
        generate = [PROGRAMS / "syncthing", "generate", f"--home={home}", "--no-port-probing"]
        subprocess.run(generate, env=environment(home), check=True, capture_output=True)
        self._config = ElementTree.parse(home / "config.xml")
        self.id = self._config.find("device").get("id")

    def share_with(self, others):
        config = self._config.getroot()
        for name, value in (_OPTIONS | {"listenAddress": self._address}).items():
            config.find(f"options/{name}").text = value
        config.find("gui/address").text = f"127.0.0.1:{self._api_port}"
        folder = deepcopy(config.find("defaults/folder"))
        folder.attrib |= {"id": "channel", "path": str(self.folder), "fsWatcherDelayS": "0.1"}
        # Now and then it misses a file written just after its folder was made, and only a full scan finds that.
        folder.set("rescanIntervalS", "2")
        folder.find("pullerDelayS").text = "0"
        folder.find("minDiskFree").text = "0"
        config.append(folder)
        for other in others:
            ElementTree.SubElement(folder, "device", id=other.id)
            device = ElementTree.SubElement(config, "device", id=other.id)
            ElementTree.SubElement(device, "address").text = other._address
        self._config.write(self.home / "config.xml")

    def start(self):
        flags = ["--no-browser", "--no-restart", "--no-upgrade", "--audit", f"--auditfile={self.home / 'audit'}"]
        words = ["serve", f"--home={self.home}", *flags]
        if self._host:
            command, log = [PROGRAMS / "syncthing", *words], self.home / "syncthing.log"
            self._daemon = self._host.start(command, self.home, environment(self.home), log)
            self._host.wait_until_listening(self._port, log)
        else:
            self._daemon = serve("syncthing", *words, home=self.home, port=self._api_port)

    def kill(self):
        if self._daemon:
            self._daemon.kill()

    def cut_off(self):
        """It runs on, with no link to any other."""
        self._ask("POST", "system/pause")

    def reconnect(self):
        self._ask("POST", "system/resume")

    def links(self):
        [answer] = self._ask("GET", "system/connections")
        return sum(link["connected"] for link in answer["connections"].values())

    def is_idle(self):
        return self._ask("GET", "db/status?folder=channel")[0]["state"] == "idle"

    def offers(self, name):
        """Whether it would share this file, after a fresh scan."""
        self._ask("POST", "db/scan?folder=channel")
        [tree] = self._ask("GET", f"db/browse?folder=channel&prefix={name.rpartition('/')[0]}")
        return any(entry["name"] == name.rpartition("/")[2] for entry in tree or ())

    def names_ever_synced(self):
        """All that it ever offered to the others or took from them, even if deleted since."""
        lines = (self.home / "audit").read_text().splitlines(keepends=True)
        events = (json.loads(line) for line in lines if '"LocalIndexUpdated"' in line and line.endswith("}\n"))
        return {name for event in events for name in event["data"]["filenames"]}

    def litter(self):
        """Conflict copies, and temporary files that were synced."""
        # It can leave a download of its own unfinished, under a name that it never shares.
        copies = {file.name for file in self.folder.rglob("*.sync-conflict-*") if not file.match(".syncthing.*.tmp")}
        names = self.names_ever_synced() | copies
        return {name for name in names if ".sync-conflict-" in name or ".tmp" in name}

    def _ask(self, method, path):
        return ask(self._api_port, f"/rest/{path}", method, {"X-API-Key": self._config.find("gui/apikey").text})
