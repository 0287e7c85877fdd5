"""Which project a folder belongs to, and whether it is the installed store.

`stubble status` uses this, so it imports next to nothing.
"""

import os


def project_root(folder: "str | os.PathLike[str]" = os.curdir) -> str:
    """The real path of the repository that holds the folder, or of the folder itself if none does.

    It is empty if the folder is relative to a working folder that is gone, since an agent can delete that.
    """
    try:
        start = candidate = os.path.realpath(folder)
    except FileNotFoundError:
        return ""
    while not os.path.exists(os.path.join(candidate, ".git")):
        if candidate == os.path.dirname(candidate):
            return start
        candidate = os.path.dirname(candidate)
    return candidate


def is_installed_store(directory: "str | os.PathLike[str]") -> bool:
    """Whether this is the lasting folder that `stubble install` chooses, or one inside it."""
    from platformdirs import user_state_dir

    lasting = os.path.realpath(user_state_dir("stubble", appauthor=False))
    return f"{os.path.realpath(directory)}{os.sep}".startswith(f"{lasting}{os.sep}")
