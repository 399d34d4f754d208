"""Short, stable names for long texts."""

import hashlib


def short_hash(text: str | bytes) -> str:
    return hashlib.blake2b(text.encode() if isinstance(text, str) else text, digest_size=6).hexdigest()
