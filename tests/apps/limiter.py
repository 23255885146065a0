"""Rate limits that `limits` counts in Lua, at the URL given as the first argument."""

import sys

from console import serve
from limits import RateLimitItemPerHour
from limits.storage import RedisStorage
from limits.strategies import STRATEGIES

storage = RedisStorage(sys.argv[1])


def hit(strategy: str, user: str, times: str) -> int:
    """How many of `times` requests are let through, of five an hour."""
    limiter = STRATEGIES[strategy](storage)
    limit = RateLimitItemPerHour(5)
    return sum(limiter.hit(limit, strategy, user) for _ in range(int(times)))


serve(hit)
