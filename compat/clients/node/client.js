// The Node driver, as ../README.md describes.

import { createInterface } from "node:readline";
import cassandra from "cassandra-driver";

const [address, port] = process.argv.slice(2);
const client = new cassandra.Client({
  contactPoints: [address],
  protocolOptions: { port: Number(port) },
  localDataCenter: "datacenter1",
  socketOptions: { readTimeout: 60_000 },
  queryOptions: { consistency: cassandra.types.consistencies.quorum, fetchSize: 10 },
});

const requests = {
  async cql(...words) {
    const { info } = await client.execute(words.join(" "));
    return info.isSchemaInAgreement ? "done" : "error the schema is not agreed";
  },

  async put(table, ...key) {
    const [k, c] = key.map(Number);
    const insert = `INSERT INTO ${table} (k, c, tags, scores, home) VALUES (?, ?, ?, ?, ?)`;
    const { info } = await client.execute(insert, [k, c, ["a", "b"], { x: c }, { floor: c }], { prepare: true });
    return info.queriedHost.split(":")[0];
  },

  async scan(table, k) {
    const pages = [];
    do {
      const options = { prepare: true, pageState: pages.at(-1)?.pageState };
      pages.push(await client.execute(`SELECT * FROM ${table} WHERE k = ?`, [Number(k)], options));
    } while (pages.at(-1).pageState);
    const rows = pages.flatMap((page) => page.rows).map((row) => [row.c, row.tags, row.scores.x, row.home.floor]);
    return [pages.length, pages[0].columns.map(({ name }) => name), ...rows.map((row) => row.join("/"))].join(" ");
  },

  async columns(keyspace, table) {
    const { columns } = await client.metadata.getTable(keyspace, table);
    return String(columns.map(({ name }) => name).sort());
  },
};

await client.connect();
for await (const line of createInterface({ input: process.stdin })) {
  const [request, ...words] = line.split(" ");
  console.log(await requests[request](...words).catch((error) => `error ${error}`));
}
await client.shutdown();
