// Uses a cluster through ioredis. Takes a port and the directory of the client's PEM files.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Redis } from "ioredis";

function connect(port: number, credentials: string): Redis {
  const read = (name: string): Buffer => readFileSync(join(credentials, name));
  return new Redis({
    port,
    tls: { ca: read("ca.pem"), cert: read("cert.pem"), key: read("key.pem") },
  });
}

async function useStrings(client: Redis): Promise<void> {
  await client.flushdb();
  assert.equal(await client.set("a", 1, "NX"), "OK");
  assert.equal(await client.set("a", 2, "NX"), null);
  assert.equal(await client.incrby("a", 4), 5);
  assert.deepEqual(await client.mget("a", "none"), ["5", null]);
  await Promise.all(Array.from({ length: 100 }, (_, number) => client.set(`key:${number}`, "")));
  const scanned: string[][] = await Array.fromAsync(client.scanStream({ match: "key:?" }));
  assert.equal(scanned.flat().length, 10);
  await assert.rejects(client.set("brief", 1, "EX", 10), /expiry/);
  assert.equal(await client.exists("brief"), 0);
}

async function useTransactions(client: Redis, other: Redis): Promise<void> {
  await client.watch("a");
  await other.set("a", 7);
  assert.equal(await client.multi().incr("a").exec(), null);
  await client.watch("a");
  assert.deepEqual(await client.multi().incr("a").get("none").exec(), [
    [null, 8],
    [null, null],
  ]);
}

const [port = "", credentials = ""] = process.argv.slice(2);
const client: Redis = connect(Number(port), credentials);
const other: Redis = connect(Number(port), credentials);
await useStrings(client);
await useTransactions(client, other);
await client.set("finished", `ioredis at ${port}`);
await Promise.all([client.quit(), other.quit()]);
