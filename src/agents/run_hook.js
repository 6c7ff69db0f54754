import { spawn } from "node:child_process";

// Runs the hook for `eventName`. The promise resolves once the hook exits or times out, and never rejects.
function runHook(eventName, payload) {
  return new Promise((resolve) => {
    const { command, timeout } = settings.hooks[eventName][0].hooks[0];
    // A separate process group does not get the signal that stops the agent.
    const child = spawn("/bin/sh", ["-c", command], { cwd: "/", detached: true, stdio: ["pipe", "ignore", "ignore"] });
    const timer = setTimeout(() => resolve(child.unref()), timeout * 1000);
    const finish = () => resolve(clearTimeout(timer));
    child.on("error", finish).on("exit", finish);
    child.stdin.on("error", () => {}).end(JSON.stringify({ hook_event_name: eventName, ...payload }));
  }).catch(() => {});
}
