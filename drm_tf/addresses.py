"""Naming a stream's address without its password, which can stand in any part but the host."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath, PureWindowsPath

SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+"
HOST = r"([\w.-]*|\[[\w:.%]+\])(:\d{1,5})?"
CERTAIN_HOST = r"(\d+(\.\d+){3}|localhost|\[.*\])(:\d+)?"
HIDDEN = "(address hidden)"
# An address that was taken for a path is printed as its system writes paths.
PATH_KINDS = (PurePosixPath, PureWindowsPath)


def is_address(text: str) -> bool:
    return "://" in text


def may_be_address(text: str) -> bool:
    """Also with its scheme mistyped or left out, as in `me:secret@camera/live`."""
    return bool(re.search(rf"{SCHEME}:/|:.*@|\?.*=|^\d+(\.\d+){{3}}[:/]|^[\w.-]+:\d+/", text))


def shown(address: str) -> str:
    """The scheme, the host and the port, or less where it isn't clear which is the host."""
    if not (parts := re.fullmatch(rf"(?s)({SCHEME})://([^/?#]*)(.*)", address)):
        return HIDDEN
    scheme, authority, rest = parts.groups()
    host = authority.rpartition("@")[2]
    # With an unescaped slash in a password, the start of that looks like the host.
    is_unclear = "@" in rest and not re.fullmatch(CERTAIN_HOST, host)
    return f"{scheme}://{HIDDEN if is_unclear or not re.fullmatch(HOST, host) else host}"


def hide_addresses(message: str, words: Iterable[str]) -> str:
    """A message that may repeat these words of a command line, with each address cut short."""
    for word in sorted(filter(is_address, words), key=len, reverse=True):
        address = re.sub(r"^(--[\w-]+|[A-Z_]+)=", "", word)
        for form in (repr(address)[1:-1], address, *(str(kind(address)) for kind in PATH_KINDS)):
            message = message.replace(form, shown(address))
    return message
