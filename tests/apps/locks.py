"""redis-py's locks, at the URL given as the first argument."""

import sys

from console import serve
from redis import Redis
from redis.lock import Lock

redis = Redis.from_url(sys.argv[1])
held: dict[str, Lock] = {}


def acquire(name: str) -> str:
    lock = redis.lock(name, timeout=600)
    if not lock.acquire(blocking=False):
        return "busy"
    held[name] = lock
    return "granted"


def release(name: str) -> str:
    held.pop(name).release()
    return "released"


serve(acquire, release)
