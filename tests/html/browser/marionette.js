// Drives Firefox through Marionette, its own remote protocol. Playwright drives only a Firefox that it has patched.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** Firefox chooses a free port, and looks up no host. */
const PREFERENCES = {
  "marionette.port": 0,
  "network.dns.disabled": true,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "network.proxy.type": 0,
  "network.trr.mode": 5,
};

/** Each message is its length, a colon, and JSON. @param {import("node:net").Socket} socket */
async function* messagesOf(socket) {
  let bytes = Buffer.alloc(0);
  for await (const more of socket) {
    bytes = Buffer.concat([bytes, more]);
    for (let colon = bytes.indexOf(":"); colon > 0; colon = bytes.indexOf(":")) {
      const end = colon + 1 + Number(bytes.subarray(0, colon).toString());
      if (end > bytes.length) break;
      yield JSON.parse(bytes.subarray(colon + 1, end).toString());
      bytes = bytes.subarray(end);
    }
  }
}

/**
 * @param {string} program
 * @param {(send: (command: string, parameters?: object) => Promise<unknown>) => Promise<void>} use
 */
export async function withFirefox(program, use) {
  const profile = resolve("firefox");
  mkdirSync(profile);
  const lines = Object.entries(PREFERENCES).map(([name, value]) => `user_pref("${name}", ${value});\n`);
  writeFileSync(`${profile}/user.js`, lines.join(""));
  const flags = ["--headless", "--offline", "--marionette", "--no-remote", "--profile", profile];
  const firefox = spawn(program, flags, {
    stdio: ["ignore", "ignore", "inherit"],
    env: { ...process.env, HOME: profile },
  });
  const ended = once(firefox, "exit");
  try {
    const file = `${profile}/MarionetteActivePort`;
    const port = () => (existsSync(file) ? Number(readFileSync(file, "utf8")) : 0);
    for (let tries = 0; tries < 1200 && port() === 0 && firefox.exitCode === null; tries++) await sleep(100);
    const socket = connect(port(), "127.0.0.1");
    const messages = messagesOf(socket);
    await messages.next();
    /** @param {string} command */
    const send = async (command, parameters = {}) => {
      const json = JSON.stringify([0, 1, `WebDriver:${command}`, parameters]);
      socket.write(`${Buffer.byteLength(json)}:${json}`);
      const [, , error, result] = (await messages.next()).value;
      if (error) throw new Error(`${command}: ${error.message}`);
      return result?.value;
    };
    await send("NewSession", { timeouts: { implicit: 60_000 } });
    await use(send);
    socket.destroy();
  } finally {
    firefox.kill();
    await ended;
  }
}
