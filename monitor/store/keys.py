"""Numbers that stand for names."""

from hashlib import blake2b


def key_of(*names: str) -> int:
    """A signed 64-bit hash that is the same on every machine and in every release."""
    digest = blake2b("\x00".join(names).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)
