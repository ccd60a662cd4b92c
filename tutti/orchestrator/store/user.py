"""Who is running Tutti."""

from getpass import getuser


def user_name() -> str:
    try:
        return getuser()
    except OSError:  # A container's user may have no name.
        return "unknown"
