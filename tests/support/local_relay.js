'use strict';
// Loaded before the real relay, when it runs with no container. See local_backend.py.

const fs = require('fs');
const net = require('net');

const places = JSON.parse(process.env.PLACES);
const place = new RegExp(`(?<![\\w/.-])(${Object.keys(places).join('|')})(?![\\w-])`, 'g');
// The test's own folders are below /tmp, so these are translated only where nothing follows.
const temporary = JSON.parse(process.env.TEMPORARY);
const temporaryPlace = new RegExp(`(?<![\\w/.-])(${Object.keys(temporary).join('|')})(?![\\w/.-])`, 'g');

// Every path of the sandbox's in a message leads to a folder of the test's instead.
function translate(value) {
  if (typeof value === 'string') {
    return value.replace(temporaryPlace, (path) => temporary[path]).replace(place, (path) => places[path]);
  }
  if (Array.isArray(value)) return value.map(translate);
  if (!value || typeof value !== 'object') return value;
  return Object.fromEntries(Object.entries(value).map(translate));
}

const parse = JSON.parse;
JSON.parse = (text) => {
  const message = translate(parse(text));
  if (message.request) {
    const fields = Buffer.from(message.request, 'hex').toString('latin1');
    message.request = Buffer.from(translate(fields), 'latin1').toString('hex');
  }
  return message;
};

// Sandboxes share this machine's loopback, so each listener gets a free port, and notes it.
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function ({ port, host }, ready) {
  if (host !== '127.0.0.1') return process.nextTick(() => this.emit('error', new Error(host)));
  return listen.call(this, { port: 0, host }, () => {
    fs.writeFileSync(`${places['/run/sandgate']}/port-${port}`, String(this.address().port));
    ready();
  });
};

// The relay ends no other process outside a container. This makes doubly sure.
process.kill = () => {};
