'use strict';
// Makes the sandbox fit to enter, whatever the last agent or a crash did to it. It runs before any
// command, so nothing else is using these files.

const fs = require('fs');
const path = require('path');

function lookAt(name) {
  return fs.lstatSync(name, { throwIfNoEntry: false });
}

function moveAside(name) {
  fs.renameSync(name, `${name}.${Date.now()}`);
}

function reopen(folder) {
  const found = lookAt(folder);
  if (found?.isDirectory() && (found.mode & 0o700) !== 0o700) fs.chmodSync(folder, found.mode | 0o700);
}

function makeFolder(folder) {
  if (lookAt(folder)?.isDirectory() === false) moveAside(folder);
  fs.mkdirSync(folder, { recursive: true });
  reopen(folder);
}

// A lock that no process holds would stop git for good, and a pipe would make it wait for good.
function clearGitDir(folder) {
  if (!lookAt(folder)?.isDirectory()) return;
  reopen(folder);
  for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
    const name = path.join(folder, entry.name);
    const holdsContent = entry.name === 'objects' || entry.name === 'lfs';
    if (entry.isDirectory()) {
      if (!holdsContent) clearGitDir(name);
    } else if (entry.isFIFO() || entry.name.endsWith('.lock')) {
      fs.unlinkSync(name);
    }
  }
}

// Sandgate made such a folder itself, for its links to an agent's files.
function holdsOnlyLinks(folder) {
  const isOurs = (entry, name = path.join(folder, entry.name)) =>
    entry.isDirectory() ? holdsOnlyLinks(name) : entry.isSymbolicLink() && fs.readlinkSync(name).startsWith('/run/sandgate/');
  return fs.readdirSync(folder, { withFileTypes: true }).every((entry) => isOurs(entry));
}

// The agent's config folders and the user's mounts appear in the home as links. Mounted there,
// their parent folders would belong to root.
function linkFolder(name, target) {
  const found = lookAt(name);
  if (found?.isSymbolicLink()) fs.unlinkSync(name);
  if (!target) return;
  if (found?.isDirectory() && holdsOnlyLinks(name)) fs.rmSync(name, { recursive: true });
  else if (found && !found.isSymbolicLink()) moveAside(name);
  if (!fs.existsSync(target)) fs.mkdirSync(target, { recursive: true });
  fs.mkdirSync(path.dirname(name), { recursive: true });
  fs.symlinkSync(target, name);
}

// A file that an agent's settings give it. A real file of that name is the user's, and stays.
function linkFile(name, target) {
  const isLink = lookAt(name)?.isSymbolicLink();
  if (isLink && fs.readlinkSync(name) === target) return; // Another sandbox may be reading it.
  if (isLink) fs.unlinkSync(name);
  if (!target) return;
  fs.mkdirSync(path.dirname(name), { recursive: true });
  fs.symlinkSync(target, name);
}

// Removing a mount point fails with EBUSY. The host's own .git is never empty, so it is safe to try.
function isPinned(folder) {
  try {
    fs.rmdirSync(folder);
    return false;
  } catch (error) {
    return error.code === 'EBUSY';
  }
}

// Tried for real: what a shared folder reports of its owner and mode need not be what it enforces.
function isWritable(folder) {
  try {
    fs.rmdirSync(fs.mkdtempSync(path.join(folder, '.sandgate-')));
    return true;
  } catch (error) {
    return !['EACCES', 'EPERM', 'EROFS'].includes(error.code);
  }
}

function prepare({ workspace, shared, volumes, disposable, folderLinks, fileLinks, seeds, seedLinks }) {
  const problems = [];
  const attempt = (step, ...values) => {
    try {
      step(...values);
    } catch (error) {
      problems.push(error.message);
    }
  };
  const own = shared ? [...volumes, workspace, `${workspace}/.git`] : volumes;
  for (const folder of own) attempt(reopen, folder);
  const unwritable = own.filter((folder) => !isWritable(folder));
  if (unwritable.length) return { unwritable };
  for (const folder of disposable) attempt(fs.rmSync, folder, { recursive: true, force: true });
  makeFolder(workspace);
  attempt(linkFile, '/run/sandgate/certificates.crt', '/opt/sandgate/certificates.crt');
  attempt(clearGitDir, `${workspace}/.git`);
  for (const [name, target] of Object.entries(folderLinks)) attempt(linkFolder, name, target);
  for (const [name, target] of Object.entries(fileLinks)) attempt(linkFile, name, target);
  for (const [file, content] of Object.entries(seeds)) {
    if (!fs.existsSync(file)) attempt(fs.writeFileSync, file, content);
  }
  for (const [name, target] of Object.entries(seedLinks)) {
    if (!fs.existsSync(name)) attempt(linkFile, name, target);
  }
  let unproved = process.env.UNPROVED ?? 'the sandbox was not confined';
  if (shared && !unproved && !isPinned(`${workspace}/.git`)) unproved = 'it does not keep a mount over that folder';
  const empty = fs.readdirSync(workspace).length === 0;
  return { unproved, empty, problems: problems.slice(0, 3) };
}

module.exports = { prepare };
