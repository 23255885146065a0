// An Express site with its logins at the URL given as the first argument.
// A test drives it: one request a line in, one answer a line out.

import { once } from "node:events";
import { createInterface } from "node:readline";
import { RedisStore } from "connect-redis";
import express from "express";
import session from "express-session";
import { createClient } from "redis";

/** @typedef {import("express-session").Session & { user?: string }} Visit */

const client = await createClient({ url: process.argv[2] }).connect();
const app = express();
app.use(
  session({
    store: new RedisStore({ client }),
    secret: "for tests only",
    resave: false,
    saveUninitialized: false,
  }),
);
app.get("/login/:name", (request, response) => {
  /** @type {Visit} */ (request.session).user = request.params.name;
  response.send("ok");
});
app.get("/whoami", (request, response) => {
  response.send(/** @type {Visit} */ (request.session).user ?? "nobody");
});
app.get("/logout", (request, response, next) => {
  request.session.destroy((error) =>
    error ? next(error) : response.send("ok"),
  );
});

const server = app.listen(0, "127.0.0.1");
await once(server, "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (
  server.address()
);

/**
 * @param {string} action
 * @param {string} argument A name for `login`, and otherwise a cookie.
 * @returns {Promise<string>}
 */
async function answer(action, argument) {
  const page = `http://127.0.0.1:${port}/${action}`;
  if (action !== "login") {
    return (await fetch(page, { headers: { cookie: argument } })).text();
  }
  const response = await fetch(`${page}/${argument}`);
  // The body ends only once the session is stored.
  const body = await response.text();
  return response.headers.get("set-cookie")?.split(";")[0] ?? body;
}

for await (const line of createInterface({ input: process.stdin })) {
  const [action, argument] = line.split(" ");
  console.log((await answer(action, argument)).replaceAll("\n", " "));
}
