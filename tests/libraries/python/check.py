"""Uses a cluster through redis-py. Takes a port and the directory of the client's PEM files."""

import sys
from pathlib import Path

import redis


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise SystemExit(f"expected {wanted!r}, and found {found!r}")


def connect(port: int, credentials: Path) -> redis.Redis:
    return redis.Redis(
        port=port,
        ssl=True,
        ssl_ca_certs=str(credentials / "ca.pem"),
        ssl_certfile=str(credentials / "cert.pem"),
        ssl_keyfile=str(credentials / "key.pem"),
    )


def use_strings(client: redis.Redis) -> None:
    expect(client.flushdb(), True)
    expect(client.set("a", 1, nx=True), True)
    expect(client.set("a", 2, nx=True), None)
    expect(client.incrby("a", 4), 5)
    expect(client.mget("a", "none"), [b"5", None])
    expect(client.mset({f"key:{number}": number for number in range(100)}), True)
    expect(len(set(client.scan_iter(match="key:?"))), 10)
    expect(client.info()["loading"], 0)
    expect(client.command()["mset"]["step_count"], 2)
    try:
        client.set("brief", 1, ex=10)
    except redis.ResponseError as error:
        expect("expiry" in str(error), True)
    expect(client.exists("brief"), 0)


def use_transactions(client: redis.Redis) -> None:
    queued = client.pipeline()
    queued.incr("a")
    queued.get("none")
    expect(queued.execute(), [6, None])
    seen: list[object] = []

    def append(pipeline: redis.client.Pipeline) -> None:
        seen.append(pipeline.get("a"))
        if len(seen) == 1:
            client.set("a", 7)
        pipeline.multi()
        pipeline.append("a", "!")

    expect(client.transaction(append, "a"), [2])
    expect(seen, [b"6", b"7"])


def main() -> None:
    port = int(sys.argv[1])
    with connect(port, Path(sys.argv[2])) as client:
        use_strings(client)
        use_transactions(client)
        client.set("finished", f"redis-py at {port}")


if __name__ == "__main__":
    main()
