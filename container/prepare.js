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

// The agent's config folders and the user's mounts appear in the home as links. Mounted there,
// their parent folders would belong to root.
function linkFolder(name, target) {
  const found = lookAt(name);
  if (found?.isSymbolicLink()) fs.unlinkSync(name);
  if (!target) return;
  if (found && !found.isSymbolicLink()) moveAside(name);
  if (!fs.existsSync(target)) fs.mkdirSync(target, { recursive: true });
  fs.mkdirSync(path.dirname(name), { recursive: true });
  fs.symlinkSync(target, name);
}

// A file that an agent's settings give it. A real file of that name is the user's, and stays.
function linkFile(name, target) {
  if (lookAt(name)?.isSymbolicLink()) fs.unlinkSync(name);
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

function prepare({ workspace, shared, volumes, disposable, folderLinks, fileLinks, seeds }) {
  const problems = [];
  const attempt = (step, ...values) => {
    try {
      step(...values);
    } catch (error) {
      problems.push(error.message);
    }
  };
  for (const folder of volumes) attempt(reopen, folder);
  for (const folder of disposable) attempt(fs.rmSync, folder, { recursive: true, force: true });
  makeFolder(workspace);
  attempt(clearGitDir, `${workspace}/.git`);
  for (const [name, target] of Object.entries(folderLinks)) attempt(linkFolder, name, target);
  for (const [name, target] of Object.entries(fileLinks)) attempt(linkFile, name, target);
  for (const [file, content] of Object.entries(seeds)) {
    if (!fs.existsSync(file)) attempt(fs.writeFileSync, file, content);
  }
  let unproved = process.env.UNPROVED ?? 'the sandbox was not confined';
  if (shared && !unproved && !isPinned(`${workspace}/.git`)) unproved = 'it does not keep a mount over that folder';
  const empty = fs.readdirSync(workspace).length === 0;
  return { unproved, empty, problems: problems.slice(0, 3) };
}

module.exports = { prepare };
