'use strict';
// The socket that DOCKER_HOST names. Its first connection has the supervisor start the engine.

const http = require('http');
const net = require('net');

const BROKER_PORT = 7781;
const HALF_OPEN = { allowHalfOpen: true };
let started = null;

function askSupervisor() {
  return new Promise((resolve, reject) => {
    const request = http.request({ host: '127.0.0.1', port: BROKER_PORT, method: 'POST', path: '/_engine' });
    request.on('response', (answer) => (answer.resume().statusCode === 200 ? resolve() : reject(new Error(answer.statusMessage))));
    request.on('error', reject).end();
  });
}

async function connect(path) {
  const attempt = (started ??= askSupervisor());
  try {
    await attempt;
    return await new Promise((resolve, reject) => {
      const engine = net.connect({ path, ...HALF_OPEN }, () => resolve(engine)).on('error', reject);
    });
  } catch (error) {
    if (started === attempt) started = null;
    throw error;
  }
}

function refuse(client, message) {
  const body = JSON.stringify({ message });
  const head = `HTTP/1.1 503 No engine\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n`;
  client.resume().end(head + body);
}

async function serve(client, path) {
  client.on('error', () => {});
  let engine;
  try {
    // An error with a code is the socket's: the engine has ended, and is started again.
    engine = await connect(path).catch((error) => (error.code ? connect(path) : Promise.reject(error)));
  } catch (error) {
    return refuse(client, error.message);
  }
  if (client.destroyed) return engine.destroy();
  client.pipe(engine).pipe(client);
  client.on('close', () => engine.destroySoon());
  engine.on('error', () => client.destroySoon());
}

function listenForEngine(folder) {
  net
    .createServer(HALF_OPEN, (client) => serve(client, `${folder}/daemon.sock`))
    .on('error', () => {})
    .listen(`${folder}/docker.sock`);
}

module.exports = { listenForEngine };
