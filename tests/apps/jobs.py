"""RQ jobs. Run as a program, it enqueues them at the URL given as the first argument."""

import sys

from console import serve
from redis import Redis
from rq import Queue


def record(path: str, name: str) -> None:
    """The job, which leaves a line in a file each time that it runs."""
    with open(path, "a", encoding="utf-8") as file:
        print(name, file=file)


if __name__ == "__main__":
    queue = Queue(connection=Redis.from_url(sys.argv[1]))

    def enqueue(name: str) -> str:
        queue.enqueue("jobs.record", sys.argv[2], name)
        return "enqueued"

    serve(enqueue)
