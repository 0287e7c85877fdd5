"""Where Claude Code and Codex keep the user's own transcripts."""

import os
from pathlib import Path

from stubble.replay.transcript import ReplayError


def find_own_transcripts() -> dict[Path, Path]:
    """Each file with the folder that it was found under, the newest file first."""
    folders = _usual_folders()
    found = {file: folder for folder in folders for file in folder.rglob("*.jsonl") if file.is_file()}
    if not found:
        raise ReplayError(
            f"No Claude Code or Codex transcript in {', '.join(map(str, folders))}. "
            "Name a file or a folder, or try `stubble demo`."
        )
    return dict(sorted(found.items(), key=lambda item: -item[0].stat().st_mtime))


def _usual_folders() -> list[Path]:
    claude_code = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    codex = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    return [claude_code / "projects", codex / "sessions", codex / "archived_sessions"]
