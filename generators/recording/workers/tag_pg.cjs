// Loaded before a Node.js server, this ends each node-postgres statement in the tag of the request that sent it.
const { AsyncLocalStorage } = require("node:async_hooks");
const { Server } = require("node:http");
const { Client } = require("pg");

const tags = new AsyncLocalStorage();
const { emit } = Server.prototype;
const { query } = Client.prototype;

Server.prototype.emit = function (event, ...details) {
  const proceed = () => emit.call(this, event, ...details);
  return event === "request" ? tags.run(details[0].headers["x-request-tag"], proceed) : proceed();
};

Client.prototype.query = function (statement, ...rest) {
  const tag = tags.getStore();
  if (tag) {
    const config = typeof statement === "string" ? { text: statement } : statement;
    statement = { ...config, text: `${config.text} /*request ${tag}*/` };
  }
  return query.call(this, statement, ...rest);
};
