'use strict';
// The container's main process. Its stdin and stdout are the sandbox's only way out.
//
// A stream that it opens starts with the two bytes of the port that was dialled. A stream that
// the host opens starts with a line of JSON that names one of the operations below.

const fs = require('fs');
const net = require('net');
const { spawn } = require('child_process');
const { prepare } = require('./prepare.js');
const { Session } = require('./yamux.js');

process.title = 'sandgate-relay'; // Out of the way of an agent's `pkill node`.

const VERSION = 3; // Of the messages in src/sandgate/protocol/relay.py.
// Imported rather than run as a script, so that its compiled form is used.
const RUNNER = 'import sys; sys.path.append("/opt/sandgate"); import run';
const listeners = new Map();
const commands = new Map();

function join(stream, input, output) {
  stream.onData = (chunk) => output.write(chunk, () => stream.consumed(chunk.length));
  stream.onEnd = () => output.end();
  stream.onDrain = () => input.resume();
  input.on('data', (chunk) => stream.send(chunk) || input.pause());
  input.on('end', () => stream.end());
}

function joinSocket(stream, socket) {
  join(stream, socket, socket);
  socket.on('error', () => stream.reset());
  stream.onReset = () => (socket.pending || socket.writableEnded ? socket.destroy() : socket.resetAndDestroy());
}

function listen(port, host) {
  const greeting = Buffer.from([port >> 8, port & 255]);
  const server = net.createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
    joinSocket(session.open(greeting), socket),
  );
  return new Promise((resolve) => {
    server.on('error', () => resolve(null));
    server.listen({ port, host, backlog: 1024 }, () => resolve(server));
  });
}

function readStart(file) {
  try {
    const buffer = Buffer.alloc(4096);
    const descriptor = fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
    try {
      return buffer.toString('latin1', 0, fs.readSync(descriptor, buffer));
    } finally {
      fs.closeSync(descriptor);
    }
  } catch {
    return '';
  }
}

function startRunner() {
  const options = { stdio: ['pipe', 'pipe', 'ignore', 'pipe'], argv0: 'sandgate-run', detached: true };
  const child = spawn('/opt/sandgate/runtime/bin/python3', ['-IS', '-c', RUNNER], options);
  child.on('error', () => {});
  if (child.pid) for (const pipe of child.stdio) pipe?.on('error', () => {});
  return child;
}

// Python's start is half of a short command's time. So in a quiet moment, the next runner starts.
let nextRunner = null;
let quietTimer = null;

function prepareRunner() {
  clearTimeout(quietTimer);
  quietTimer = setTimeout(() => (nextRunner ??= startRunner()), 50);
}

function takeRunner() {
  const waiting = nextRunner;
  nextRunner = null;
  clearTimeout(quietTimer);
  // The agent may have killed it, or suspended it.
  return waiting?.pid && waiting.kill('SIGCONT') ? waiting : startRunner();
}

// Only this container's processes have its table of mounts. A service's have another.
function others() {
  if (process.env.UNPROVED === undefined) return []; // `confine` sets it, so this is no container.
  const ours = readStart('/proc/self/mountinfo');
  const pids = fs.readdirSync('/proc').filter((name) => /^\d+$/.test(name)).map(Number);
  const spared = [1, process.pid, process.ppid];
  return pids.filter((pid) => ours && !spared.includes(pid) && readStart(`/proc/${pid}/mountinfo`) === ours);
}

// These answer with one line of JSON.
const questions = {
  prepare({ version, watchdog, engineSockets, ...request }) {
    if (version !== VERSION) return { version: VERSION };
    // A remote engine may never learn that the connection has dropped.
    if (watchdog) setInterval(() => (session.heard ? (session.heard = false) : process.exit(0)), watchdog);
    nextRunner = startRunner();
    if (engineSockets) require('./engine_socket.js').listenForEngine(engineSockets);
    return { version, ...prepare(request) };
  },

  ping: () => ({}),

  // Before the last sync, so that nothing is written after it.
  async endOthers() {
    clearTimeout(quietTimer);
    nextRunner = null;
    for (let round = 0, left; round < 100 && (left = others()).length; round++) {
      for (const pid of left) {
        try {
          process.kill(pid, 'SIGKILL');
        } catch {} // It has just ended.
      }
      await new Promise((resolve) => setTimeout(resolve, round));
    }
    return {};
  },

  async configure({ files, ports }) {
    for (const [name, content] of Object.entries(files)) {
      fs.writeFileSync('/run/sandgate/.draft', content);
      fs.renameSync('/run/sandgate/.draft', `/run/sandgate/${name}`);
    }
    for (const [port, servers] of listeners) {
      if (ports.includes(port)) continue;
      servers.forEach((server) => server?.close());
      listeners.delete(port);
    }
    const busy = [];
    for (const port of ports.filter((port) => !listeners.has(port))) {
      const server = await listen(port, '127.0.0.1');
      if (server) listeners.set(port, [server, await listen(port, '::1')]);
      else busy.push(port);
    }
    return { busy };
  },

  read: ({ files }) => ({ contents: files.map(readStart) }),

  control({ id, line }) {
    commands.get(id)?.write(`${line}\n`);
    return {};
  },
};

// These keep the stream.
const connections = {
  dial(stream, { port }) {
    const lookup = (_name, _options, done) =>
      done(null, [{ address: '127.0.0.1', family: 4 }, { address: '::1', family: 6 }]);
    const options = { autoSelectFamily: true, allowHalfOpen: true, noDelay: true };
    joinSocket(stream, net.connect({ host: 'localhost', port, lookup, ...options }));
  },

  run(stream, { id, request }) {
    const child = takeRunner();
    child.on('error', () => stream.reset());
    if (!child.pid) return;
    const control = child.stdio[3];
    control.write(`${request}\n`);
    commands.set(id, control);
    child.on('exit', () => {
      if (commands.get(id) === control) commands.delete(id);
      prepareRunner();
    });
    join(stream, child.stdout, child.stdin);
    stream.onReset = () => [control, child.stdout].forEach((pipe) => pipe.destroy());
  },
};

function accept(stream) {
  const pieces = [];
  stream.onData = async (chunk) => {
    const end = chunk.indexOf(10);
    pieces.push(end < 0 ? chunk : chunk.subarray(0, end));
    stream.consumed(end < 0 ? chunk.length : end + 1);
    if (end < 0) return;
    const message = JSON.parse(Buffer.concat(pieces));
    stream.onData = () => {};
    try {
      if (message.op in connections) {
        connections[message.op](stream, message);
        if (end + 1 < chunk.length) stream.onData(chunk.subarray(end + 1));
        return;
      }
      stream.send(Buffer.from(`${JSON.stringify(await questions[message.op](message))}\n`));
    } catch (error) {
      stream.send(Buffer.from(`${JSON.stringify({ error: error.message })}\n`));
    }
    stream.end();
  };
}

const session = new Session(process.stdin, (frame) => process.stdout.write(frame), accept);
process.stdin.on('end', () => process.exit(0));
process.stdout.on('error', () => process.exit(0));
