'use strict';
// Every Node in the sandbox loads this first, so it must suit any version.
//
// Node 22 warns at each start that its proxy support is experimental. The option that would turn
// that off makes Node 18 exit.
var emit = process.emit;
process.emit = function (name, warning) {
  if (name === 'warning' && warning && warning.code === 'UNDICI-EHPA') return false;
  return emit.apply(this, arguments);
};
