// Takes a filter on each line, and removes the containers that match once its clients have gone.
const http = require('http');
const net = require('net');
const readline = require('readline');

const filters = [];
let clients = 0;

function docker(method, path) {
  return new Promise((resolve) => {
    http.request({ socketPath: '/var/run/docker.sock', method, path }, async (answer) => {
      resolve((await answer.toArray()).join(''));
    }).end();
  });
}

async function reap() {
  if (clients) return;
  for (const label of filters) {
    const query = encodeURIComponent(JSON.stringify({ label }));
    for (const found of JSON.parse(await docker('GET', `/containers/json?all=1&filters=${query}`))) {
      if (!found.Command.includes('reaper.js')) await docker('DELETE', `/containers/${found.Id}?force=1&v=1`);
    }
  }
  process.exit();
}

net.createServer((client) => {
  clients++;
  readline.createInterface(client).on('error', () => {}).on('line', (line) => {
    filters.push(new URLSearchParams(line).getAll('label'));
    client.write('ACK\n');
  });
  client.on('error', () => {}).on('close', () => (clients--, filters.length && setTimeout(reap, 1000)));
}).listen(8080, () => console.log('level=INFO msg=Started! address=:8080'));
