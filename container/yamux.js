'use strict';
// The server's end of a yamux session. Its peer is the supervisor, which is trusted.

const DATA = 0, WINDOW = 1, PING = 2, GO_AWAY = 3;
const SYN = 1, ACK = 2, FIN = 4, RST = 8;
const HEADER = 12;
const INITIAL_WINDOW = 256 * 1024;
// A stream that has proved busy gets more, so that the host need not stop and wait.
const BUSY_WINDOW = 4 * 1024 * 1024;

class Stream {
  constructor(session, id) {
    Object.assign(this, { session, id, credit: INITIAL_WINDOW, window: INITIAL_WINDOW, owed: 0 });
    Object.assign(this, { queue: [], ending: false, sentFin: false, gotFin: false, dead: false });
    this.onData = this.onEnd = this.onReset = this.onDrain = () => {};
    session.streams.set(id, this);
  }

  // Returns false when the caller should wait for onDrain.
  send(chunk) {
    this.queue.push(chunk);
    return this.flush();
  }

  end() {
    this.ending = true;
    this.flush();
  }

  flush() {
    if (this.dead) this.queue = [];
    while (this.queue.length && this.credit) {
      const chunk = this.queue[0].subarray(0, this.credit);
      if (chunk.length === this.queue[0].length) this.queue.shift();
      else this.queue[0] = this.queue[0].subarray(chunk.length);
      this.credit -= chunk.length;
      this.session.frame(DATA, 0, this.id, chunk.length, chunk);
    }
    if (this.ending && !this.queue.length && !this.sentFin && !this.dead) {
      this.sentFin = true;
      this.session.frame(WINDOW, FIN, this.id, 0);
      if (this.gotFin) this.forget();
    }
    return !this.queue.length;
  }

  consumed(length) {
    this.owed += length;
    if (this.owed < this.window / 4 || this.dead) return;
    const growth = Math.min(this.owed, BUSY_WINDOW - this.window);
    this.session.frame(WINDOW, 0, this.id, this.owed + growth);
    this.window += growth;
    this.owed = 0;
  }

  reset() {
    if (!this.dead) this.session.frame(WINDOW, RST, this.id, 0);
    this.forget();
  }

  forget() {
    this.dead = true;
    this.session.streams.delete(this.id);
  }
}

class Session {
  constructor(input, write, onStream) {
    Object.assign(this, { write, onStream, streams: new Map(), nextId: 2, heard: true });
    Object.assign(this, { head: Buffer.alloc(HEADER), filled: 0, left: 0 });
    input.on('data', (chunk) => this.receive(chunk));
  }

  frame(type, flags, id, length, body) {
    const frame = Buffer.allocUnsafe(HEADER + (body ? length : 0));
    frame.writeUInt16BE(type, 0);
    frame.writeUInt16BE(flags, 2);
    frame.writeUInt32BE(id, 4);
    frame.writeUInt32BE(length, 8);
    if (body) body.copy(frame, HEADER);
    this.write(frame);
  }

  open(greeting) {
    const stream = new Stream(this, this.nextId);
    this.nextId += 2;
    stream.credit -= greeting.length;
    this.frame(DATA, SYN, stream.id, greeting.length, greeting);
    return stream;
  }

  // A body is passed on piece by piece, as it arrives.
  receive(chunk) {
    this.heard = true;
    for (let at = 0; at < chunk.length; ) {
      if (this.left) {
        const piece = chunk.subarray(at, at + this.left);
        at += piece.length;
        this.left -= piece.length;
        this.streams.get(this.head.readUInt32BE(4))?.onData(piece);
      } else {
        const copied = chunk.copy(this.head, this.filled, at, at + HEADER - this.filled);
        at += copied;
        this.filled = (this.filled + copied) % HEADER;
        if (this.filled) return;
        this.begin();
      }
      if (!this.left) this.finish();
    }
  }

  begin() {
    const type = this.head[1], flags = this.head.readUInt16BE(2);
    const id = this.head.readUInt32BE(4), length = this.head.readUInt32BE(8);
    if (type === GO_AWAY) process.exit(0);
    if (type === PING) return flags & SYN && this.frame(PING, ACK, 0, length);
    if (flags & SYN) {
      this.onStream(new Stream(this, id));
      this.frame(WINDOW, ACK, id, 0);
    }
    const stream = this.streams.get(id);
    if (type === DATA) this.left = length;
    else if (stream && length) {
      stream.credit += length;
      if (stream.flush()) stream.onDrain();
    }
  }

  finish() {
    const flags = this.head.readUInt16BE(2), stream = this.streams.get(this.head.readUInt32BE(4));
    if (stream && flags & RST) {
      stream.forget();
      stream.onReset();
    } else if (stream && flags & FIN) {
      stream.gotFin = true;
      if (stream.sentFin) stream.forget();
      stream.onEnd();
    }
  }
}

module.exports = { Session };
