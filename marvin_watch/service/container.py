"""An image for a container engine. It serves any project, which is mounted into it."""

from marvin_watch.service.spec import Service

_CONTAINERFILE = """\
# Build it in marvin-watch's source folder:
#   docker build -f deploy/Containerfile -t marvin-watch .
# Run it in the project's folder:
#   docker run -d --init --restart unless-stopped --user "$(id -u):$(id -g)" -v "$PWD:$PWD" -w "$PWD" \\
#     -v "$HOME/.local/state/marvin-watch:/state" marvin-watch
#
# --init reaps what a successor leaves behind, and --user lets it read your key. The project keeps its path
# because the config may hold absolute ones; mount a channel outside the project in the same way. The second
# mount is your state folder, with the key and the budget. Without it the watcher does not start.
#
# The image holds no agent CLI, so as it stands it alerts and launches nothing. To launch, add yours below.
# A successor cannot outlive its container: a restart ends it, and the next watcher records that as a failure.
FROM python:3.13-slim

COPY pyproject.toml README.md /src/
COPY marvin_watch /src/marvin_watch
RUN pip install --no-cache-dir /src && rm -r /src

# Not root, even without --user.
USER 1000:1000
ENV HOME=/tmp MARVIN_WATCH_STATE=/state

# No shell in between, so that SIGTERM and SIGHUP reach the watcher.
ENTRYPOINT ["marvin-watch"]
CMD ["watch"]
"""


def render(service: Service) -> str:
    return _CONTAINERFILE
