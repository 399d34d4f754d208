"""Short, stable names for long texts."""

import hashlib


def short_hash(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()
