"""Lets a test drive an application: one request a line in, one answer a line out."""

import sys
from collections.abc import Callable


def serve(*actions: Callable[..., object]) -> None:
    """Answers each line by calling the action that its first word names."""
    by_name = {action.__name__: action for action in actions}
    for line in sys.stdin:
        name, *args = line.split()
        try:
            answer = by_name[name](*args)
        except Exception as error:  # noqa: BLE001 - the test judges it
            answer = f"{type(error).__name__}: {error}"
        print(answer, flush=True)
