// ioredis and node-redis against a node. tests/it/redis_clients.rs has what they must print.
/* global process */

import Redis from "ioredis";
import { RESP_TYPES, createClient } from "redis";

const [port, password, name] = process.argv.slice(2);
const url = `redis://:${password}@127.0.0.1:${port}`;
const message = (error) => error.message;

if (name === "ioredis") {
  // Without this option it would round the large ID.
  const ids = new Redis(url, { stringNumbers: true });
  console.log(await ids.incr("order"), await ids.incrby("order", 10), await ids.hincrby("inbox", "ann", 3));
  const results = await ids.pipeline().incr("order").incr("order").exec();
  console.log(...results.map(([, id]) => id));
  console.log(await ids.call("IDMINT.NEXT", "bill"), await ids.incr("large"));
  console.log(await ids.incr("missing").catch(message));
  console.log(await ids.set("order", 0).catch(message));
  await ids.quit();
} else {
  const client = await createClient({ url }).connect();
  // Likewise.
  const ids = client.withTypeMapping({ [RESP_TYPES.NUMBER]: String });
  console.log(await ids.incr("order"), await ids.incrBy("order", 10), await ids.hIncrBy("inbox", "ann", 3));
  console.log((await ids.multi().incr("order").incr("order").exec()).join(" "));
  console.log(await ids.sendCommand(["IDMINT.NEXT", "bill"]), await ids.incr("large"));
  console.log(await ids.incr("missing").catch(message));
  console.log(await ids.set("order", "0").catch(message));
  await client.close();
}
