"""The directory that holds every conversation's folder, and the caps on it as a whole.

A conversation's folder, `c-KEY`, lies in the directory itself or in a project's folder, `p-KEY`. A coding client can
then be allowed to read one project's outputs and no others.
"""

import contextlib
import getpass
import hashlib
import os
import re
import shutil
import stat
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from offload.errors import StorageError
from offload.text import to_bytes

DEFAULT_MAX_TOTAL_BYTES = 2_000_000_000
DEFAULT_MAX_AGE_DAYS = 7
SECONDS_PER_DAY = 24 * 3600
DEFAULT_MAX_AGE_SECONDS = DEFAULT_MAX_AGE_DAYS * SECONDS_PER_DAY
# This is not a setting, because the process that erases and the workers must agree on it.
TOMBSTONE_SECONDS = 30 * SECONDS_PER_DAY

_TOMBSTONES = ".erased"
_KEY_CHARS = 20
FOLDER_NAME = re.compile(rf"c-[0-9a-f]{{{_KEY_CHARS}}}")
_PROJECT_NAME = re.compile(rf"p-[0-9a-f]{{{_KEY_CHARS}}}")
_SWEEP_EVERY_SECONDS = 3600
# Writers tally one mark for each ten-thousandth of the cap. A sweep comes after a tenth, and frees room for the next.
_MARKS_PER_CAP = 10_000
_MARKS_PER_SWEEP = 1_000


def conversation_key(conversation_id: str) -> str:
    """A cryptographic hash: ids come from outside, and one must not be able to pass for another."""
    return hashlib.sha256(to_bytes(conversation_id)).hexdigest()[:_KEY_CHARS]


def folder_name(conversation_id: str) -> str:
    return f"c-{conversation_key(conversation_id)}"


def default_path() -> Path:
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    name = f"stubble-{user}"
    # `gettempdir` tries a write in each folder. On a full disk it would pass over the one with the store, or raise.
    chosen = (tempfile.tempdir, *map(os.environ.get, ("TMPDIR", "TEMP", "TMP")))
    usual = Path(next(filter(None, chosen), "/tmp"), name).absolute()
    with contextlib.suppress(OSError):
        if not usual.is_dir():
            return Path(tempfile.gettempdir(), name)
    return usual


def open_private(path: str, flags: int) -> int:
    """An `opener` for files that only their owner can read."""
    return os.open(path, flags, 0o600)


@dataclass(frozen=True)
class Swept:
    conversations: int
    size: int


@dataclass(frozen=True)
class Directory:
    path: Path = field(default_factory=default_path)
    max_total_bytes: int = DEFAULT_MAX_TOTAL_BYTES
    max_age_seconds: float = DEFAULT_MAX_AGE_SECONDS

    def folder_of(self, conversation_id: str) -> Path:
        name = folder_name(conversation_id)
        return existing_folder(self, name) or self.path.absolute() / name

    def folders(self) -> list[Path]:
        """Only stubble's own: the directory may be one that the user keeps other things in."""
        if not self.path.is_dir():
            return []
        self._refuse_if_unsafe()
        inside = [path for project in _project_folders(self) for path in project.glob("c-*")]
        return [path for path in (*self.path.absolute().iterdir(), *inside) if FOLDER_NAME.fullmatch(path.name)]

    def create(self) -> None:
        if not self.path.is_dir() and not self.path.is_symlink():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._refuse_if_unsafe()

    def tally(self, written: int, writer: Path) -> None:
        """Count bytes toward the next sweep and run it when due, so that the caps need no daemon."""
        marks = min(_MARKS_PER_SWEEP, 1 + written * _MARKS_PER_CAP // self.max_total_bytes)
        tally, stamp = self.path / ".written", self.path / ".swept"
        with open(tally, "ab", opener=open_private) as file:
            file.write(b"." * marks)
            filling = file.tell() >= _MARKS_PER_SWEEP
        if filling or not stamp.exists() or time.time() - stamp.stat().st_mtime > _SWEEP_EVERY_SECONDS:
            os.truncate(tally, 0)
            stamp.touch(mode=0o600)
            headroom = self.max_total_bytes * _MARKS_PER_SWEEP // _MARKS_PER_CAP
            replace(self, max_total_bytes=self.max_total_bytes - headroom).sweep(spare=writer)

    def sweep(self, spare: Path | None = None) -> Swept:
        """Remove conversations that are too old, then the least recently used until the rest fit the cap."""
        usage = sorted((*_last_use_and_size(folder), folder) for folder in self.folders())
        total = sum(size for _, size, _ in usage)
        oldest_allowed = time.time() - self.max_age_seconds
        removed: list[int] = []
        for used_at, size, folder in usage:
            if folder != spare and (used_at < oldest_allowed or total > self.max_total_bytes):
                shutil.rmtree(folder, ignore_errors=True)
                if not folder.exists():
                    total -= size
                    removed.append(size)
        for project in _project_folders(self):
            with contextlib.suppress(OSError):  # Only an empty one can be removed.
                if project.stat().st_mtime < oldest_allowed:
                    project.rmdir()
        _remove_old_tombstones(self)
        return Swept(len(removed), sum(removed))

    def _refuse_if_unsafe(self) -> None:
        """Anyone can make the default directory first, since its name is known and its parent is shared."""
        if self.path != default_path():
            return
        status = self.path.lstat()
        advice = "Remove it, or set `directory` to a folder of your own."
        if stat.S_ISLNK(status.st_mode):
            raise StorageError(f"Refusing to use {self.path}: it is a symlink. {advice}")
        if hasattr(os, "getuid") and status.st_uid != os.getuid():
            raise StorageError(f"Refusing to use {self.path}: another user owns it. {advice}")
        if status.st_mode & 0o077:
            self.path.chmod(0o700)


def project_folder(directory: Directory, project: str) -> Path:
    """Where a project's new conversations go. Those of no known project go in the directory itself."""
    if not project:
        return directory.path.absolute()
    return directory.path.absolute() / f"p-{conversation_key(project)}"


def is_in_a_project(folder: Path) -> bool:
    return bool(_PROJECT_NAME.fullmatch(folder.parent.name))


def existing_folder(directory: Directory, name: str) -> Path | None:
    """A conversation stays where it began, since its stubs cite that path."""
    with contextlib.suppress(OSError):  # A directory that cannot be read is reported when it is used.
        for parent in (directory.path.absolute(), *_project_folders(directory)):
            if (parent / name).is_dir():
                return parent / name
    return None


def tombstone_of(directory: Directory, folder: Path) -> Path:
    """An empty folder, whose time is that of the conversation's last erasure."""
    return directory.path / _TOMBSTONES / folder.name


def _remove_old_tombstones(directory: Directory) -> None:
    for path in (directory.path / _TOMBSTONES).glob("c-*"):
        with contextlib.suppress(FileNotFoundError):  # Another process may be sweeping too.
            if FOLDER_NAME.fullmatch(path.name) and time.time() - path.stat().st_mtime > TOMBSTONE_SECONDS:
                shutil.rmtree(path, ignore_errors=True)


def _project_folders(directory: Directory) -> list[Path]:
    """A link is left out, so that a sweep cannot be led out of the directory."""
    paths = directory.path.absolute().glob("p-*")
    return [path for path in paths if _PROJECT_NAME.fullmatch(path.name) and not path.is_symlink()]


def _last_use_and_size(folder: Path) -> tuple[float, int]:
    statuses = []
    # Other processes write and evict during a sweep, so any file may vanish.
    for parent, _, names in os.walk(folder):
        for path in (Path(parent), *(Path(parent, name) for name in names)):
            with contextlib.suppress(FileNotFoundError):
                statuses.append(path.lstat())
    return max((s.st_mtime for s in statuses), default=time.time()), sum(s.st_size for s in statuses)
