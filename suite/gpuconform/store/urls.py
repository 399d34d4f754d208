"""An object store's URL may hold credentials, so it is never shown as it was given."""

import re

from gpuconform.core.errors import BadInput


def is_url(location: str) -> bool:
    return "://" in location


def public_name(location: str) -> str:
    """Without the user, the password or the query."""
    if not is_url(location) or location.startswith("file://"):
        return location
    scheme, _, rest = location.partition("://")
    return f"{scheme}://{re.split('[?&#]', rest.rpartition('@')[2])[0]}"


def check(url: str) -> None:
    """A bare slash in a password would make the rest of it a path, which is sent out and shown."""
    if re.match(r"(?!file:)\w+://[^/?#@]*[/#][^?]*@", url):
        raise BadInput(f"in the URL of the store {public_name(url)}, write / as %2F, # as %23 and @ as %40")


def without_secrets(message: str, location: str) -> str:
    """A library's message may quote the whole URL, or its user or password."""
    if is_url(location):
        message = message.replace(location, public_name(location))
        for secret in filter(None, location.partition("://")[2].rpartition("@")[0].split(":")):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    return message
