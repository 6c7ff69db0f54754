#!/usr/bin/env node
// Replaces this process with the binary from the platform package that npm installed.

const platformPackage = `xa-archive-${process.platform}-${process.arch}`;

function exitWithError(message) {
  console.error(`xa-archive: ${message}`);
  process.exit(1);
}

function findBinary() {
  if (!(platformPackage in require("./package.json").optionalDependencies)) {
    exitWithError(`there is no binary for ${process.platform} on ${process.arch}`);
  }
  try {
    return require.resolve(`${platformPackage}/xa-archive`);
  } catch {
    return exitWithError(`the package ${platformPackage} is missing; install again without --omit=optional`);
  }
}

// npm only warns about `engines`, so an older Node.js can get here.
if (!process.execve) exitWithError(`Node.js 26 or later is required; found ${process.version}`);

const binary = findBinary();
// Node.js ignores these signals. execve keeps an ignored signal ignored, but resets a handled one.
for (const signal of ["SIGPIPE", "SIGXFSZ"]) process.on(signal, () => {});
try {
  process.execve(binary, [binary, ...process.argv.slice(2)]);
} catch (error) {
  exitWithError(error.message);
}
