"""redis-py against a node. tests/it/redis_clients.rs has what it must print."""

import sys

import redis

port, password = int(sys.argv[1]), sys.argv[2]
protocol = {"redis-py": 3, "redis-py-resp2": 2}[sys.argv[3]]
ids = redis.Redis(
    port=port, host="127.0.0.1", password=password, protocol=protocol, decode_responses=True
)
print(ids.incr("order"), ids.incrby("order", 10), ids.hincrby("inbox", "ann", 3))
print(*ids.pipeline().incr("order").incr("order").execute())
print(ids.execute_command("IDMINT.NEXT", "bill"), ids.incr("large"))
for refused in (lambda: ids.incr("missing"), lambda: ids.set("order", 0)):
    try:
        print(refused())
    except redis.ResponseError as error:
        print(error)
