// Builds synthetic archives in scratch home directories, for the tests and the screenshots.

import { execFileSync, spawn } from "node:child_process";
import { appendFileSync, mkdirSync, mkdtempSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";

const BINARY =
  process.env.XA_ARCHIVE ?? fileURLToPath(new URL("../../target/debug/xa-archive", import.meta.url));
const START_TIMESTAMP = Date.UTC(2026, 4, 4) / 1000;
const DAY_COUNT = 26;
const PROJECTS = {
  billing: ["Make refunds idempotent", "Fix rounding in yearly invoices", "Move the ledger to integer cents"],
  storefront: [
    "Speed up the product grid",
    "Keep the basket after sign-in",
    "Add keyboard focus to the menu",
  ],
  "search-index": [
    "Rebuild the index in batches",
    "Rank exact titles first",
    "Find the leak in the tokenizer",
  ],
  infra: ["Split the staging cluster", "Cache the CI image", "Alert on a full disk"],
  "mobile-app": ["Retry uploads when offline", "Fix the crash on rotation"],
  docs: ["Rewrite the quick start", "Check every link in the guide"],
};
/** Each command, and the probability that a session is killed during it. @type {[string, number][]} */
const COMMANDS = [
  ["cargo test --workspace", 0.22],
  ["docker build -t shop .", 0.34],
  ["npm run build", 0.1],
  ["python -m pytest -x", 0.08],
  ["terraform plan", 0.06],
  ["make bench", 0.14],
  ["git status", 0],
];

export function launchBrowser() {
  const executablePath = process.env.CHROMIUM ?? "/usr/bin/chromium";
  // Chromium cannot start its sandbox as root, or on CI runners without user namespaces.
  return puppeteer.launch({ executablePath, pipe: true, args: ["--no-sandbox"] });
}

/** A temporary home directory with an archive and the agents' directories. */
export class ScratchHome {
  root = mkdtempSync(join(tmpdir(), "xa-report-"));
  sessionCount = 0;
  /** @type {import("node:child_process").ChildProcess[]} */
  processes = [];

  /** @param {string} path @param {string} text @param {number} [mtime] */
  writeFile(path, text, mtime) {
    const file = join(this.root, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text);
    if (mtime) utimesSync(file, mtime, mtime);
  }

  /** @param {object[]} events */
  appendEvents(events) {
    mkdirSync(join(this.root, ".xa"), { recursive: true });
    appendFileSync(join(this.root, ".xa/events.jsonl"), toJsonLines(events));
  }

  /**
   * Ingests, writes the report `name` with the CLI `options`, and returns its file URL.
   * @param {string} name
   * @param {string[]} options
   */
  writeReport(name, ...options) {
    const { root } = this;
    mkdirSync(join(root, ".claude"), { recursive: true });
    const directories = {
      XA_STATE_DIR: join(root, ".xa"),
      CLAUDE_CONFIG_DIR: join(root, ".claude"),
      CODEX_HOME: join(root, ".codex"),
    };
    const env = { PATH: process.env.PATH, TZ: "UTC", HOME: root, TMUX_TMPDIR: root, ...directories };
    execFileSync(BINARY, ["ingest"], { env, stdio: "pipe" });
    execFileSync(BINARY, ["report", ...options, "-o", join(root, name)], { env, stdio: "pipe" });
    return pathToFileURL(join(root, name)).href;
  }

  remove() {
    for (const child of this.processes) child.kill();
    rmSync(this.root, { recursive: true });
  }
}

/** @param {object[]} values */
function toJsonLines(values) {
  return values.map((value) => `${JSON.stringify(value)}\n`).join("");
}

/** Builds a transcript, and saves it as a session that xa recorded. */
export class SessionBuilder {
  /** @type {object[]} */
  entries = [];
  model = "claude-sonnet-4-5";

  /** @param {ScratchHome} home @param {string} project @param {number} ts @param {number} [interval] seconds between entries */
  constructor(home, project, ts, interval = 9) {
    this.home = home;
    this.id = `${(Math.imul(++home.sessionCount, 2654435761) >>> 0).toString(16).padStart(8, "0")}-7b1e-4c52-9a40-3d8f0e6b21c7`;
    this.cwd = `/home/ada/${project}`;
    this.path = `.claude/projects/${this.cwd.replaceAll("/", "-")}/${this.id}`;
    this.started = ts;
    this.ts = ts;
    this.interval = interval;
  }

  /** @param {string} type @param {object} message */
  addEntry(type, message) {
    this.ts += this.interval;
    const [uuid, timestamp] = [`${this.id}-${this.entries.length}`, new Date(this.ts * 1000).toISOString()];
    this.entries.push({
      type,
      uuid,
      timestamp,
      sessionId: this.id,
      cwd: this.cwd,
      gitBranch: "main",
      message,
    });
    return this;
  }

  /** @param {string} content */
  addPrompt(content) {
    return this.addEntry("user", { content });
  }

  /** @param {object} block @param {string} stop_reason */
  addAssistantBlock(block, stop_reason) {
    const usage = {
      input_tokens: 9 * this.interval,
      output_tokens: 24 * this.interval,
      cache_creation_input_tokens: 70 * this.interval,
      cache_read_input_tokens: 260 * this.interval,
    };
    const id = `msg_${this.id}_${this.entries.length}`;
    return this.addEntry("assistant", { id, model: this.model, content: [block], stop_reason, usage });
  }

  /** @param {string} text */
  addReply(text) {
    return this.addAssistantBlock({ type: "text", text }, "end_turn");
  }

  /** @param {string} name @param {object} input @param {string} [output] if omitted, the call has no result */
  addToolCall(name, input, output) {
    const id = `toolu_${this.id}_${this.entries.length}`;
    this.addAssistantBlock({ type: "tool_use", id, name, input }, "tool_use");
    const result = {
      type: "tool_result",
      tool_use_id: id,
      content: output,
      is_error: output?.startsWith("Exit"),
    };
    return output === undefined ? this : this.addEntry("user", { content: [result] });
  }

  /**
   * Writes a subagent's transcript, and adds the call that started it.
   * @param {string} description
   * @param {string} answer
   */
  addSubagent(description, answer) {
    const agent = new SessionBuilder(this.home, "", this.ts)
      .addToolCall("Grep", { pattern: "refund" }, "src/refund.rs")
      .addReply(answer);
    const meta = { toolUseId: `toolu_${this.id}_${this.entries.length}`, description };
    this.home.writeFile(`${this.path}/subagents/agent-a1.jsonl`, toJsonLines(agent.entries));
    this.home.writeFile(`${this.path}/subagents/agent-a1.meta.json`, JSON.stringify(meta));
    return this.addToolCall("Agent", { description }, answer);
  }

  /**
   * Adds `fields` to the last entry.
   * @param {object} fields
   */
  extendLastEntry(fields) {
    Object.assign(this.entries.at(-1) ?? {}, fields);
    return this;
  }

  /** Saves only the transcript, as for a session that nothing recorded. */
  saveTranscript() {
    this.home.writeFile(`${this.path}.jsonl`, toJsonLines(this.entries));
  }

  /**
   * Saves the transcript, and starts a process that xa-archive takes for its live Claude Code.
   * @param {string} status
   */
  saveAsLive(status) {
    const child = spawn("/bin/sh", ["-c", "read line"], { argv0: "claude" });
    this.home.processes.push(child);
    this.saveTranscript();
    const file = { pid: child.pid, sessionId: this.id, cwd: this.cwd, startedAt: Date.now(), status };
    this.home.writeFile(`.claude/sessions/${child.pid}.json`, JSON.stringify(file));
  }

  /**
   * Saves the transcript, a pane log, and the events of a session that ended for `reason`.
   * @param {string} reason
   * @param {string} screen the content of the pane log
   */
  saveAsEnded(reason, screen) {
    const [id, name, claude_session_id] = [this.id.slice(0, 8), `xa-${this.id.slice(0, 4)}`, this.id];
    this.saveTranscript();
    this.home.writeFile(`.xa/panes/${id}.log`, screen.replaceAll("\n", "\r\n"), this.ts + 2);
    this.home.appendEvents([
      { ts: this.started, event: "created", id, name, cwd: this.cwd, claude_bin: "claude" },
      { ts: this.started, event: "url_acquired", id, name, claude_session_id },
      { ts: this.ts + 30, event: "gone", id, name, reason, death_ts: this.ts + 2 },
    ]);
  }
}

/**
 * Adds a deterministic month of sessions to `home`. The newest one ran out of memory.
 * @param {ScratchHome} home
 */
export function addDemoSessions(home) {
  let state = 11;
  const random = () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
  /** Picks a random item, biased towards the first. @template T @param {T[]} items */
  const pickRandom = (items) => items[Math.floor(random() ** 1.4 * items.length)];
  for (let day = 0; day < DAY_COUNT; day++) {
    const sessionCount = day % 7 < 5 ? 6 + random() * 8 : random() * 3;
    for (let index = 0; index < sessionCount; index++) {
      const [[project, tasks], [command, risk]] = [
        pickRandom(Object.entries(PROJECTS)),
        pickRandom(COMMANDS),
      ];
      const ts = START_TIMESTAMP + day * 86400 + (6 + random() * 13) * 3600;
      const session = new SessionBuilder(home, project, ts, Math.round(20 + random() ** 2 * 420)).addPrompt(
        pickRandom(tasks),
      );
      for (let step = random() * 12; step > 0; step--)
        session.addToolCall("Read", { file_path: "src/lib.rs" }, "…");
      const banner = `Resume this session with:\nclaude --resume ${session.id}\n`;
      if (random() < risk) session.addToolCall("Bash", { command }).saveAsEnded("abrupt", "Running…");
      else if (random() < 0.12)
        session.addToolCall("Bash", { command }, "Exit code 1\n2 failed").saveAsEnded("tool_crash", banner);
      else session.addToolCall("Bash", { command }, "ok").addReply("Done.").saveAsEnded("clean_exit", banner);
    }
  }
  const [old_string, new_string] = [
    "pub fn refund(order: &Order) -> Result<Refund> {\n    let refund = gateway::refund(order)?;\n    Ok(refund)\n}",
    "pub fn refund(order: &Order) -> Result<Refund> {\n    let key = order.refund_key();\n    let refund = ledger::once(key, || gateway::refund(order))?;\n    Ok(refund)\n}",
  ];
  new SessionBuilder(home, "billing", START_TIMESTAMP + DAY_COUNT * 86400 - 4 * 3600, 41)
    .addPrompt("Stop refunding twice when the gateway times out")
    .addAssistantBlock(
      { type: "thinking", thinking: "A retry after a timeout probably has no key." },
      "tool_use",
    )
    .addSubagent("Find every caller of refund", "There are two: the webhook and the retry job.")
    .addReply(
      "The **retry job** calls `refund` again with no key.\n\n| Caller | Has a key |\n|---|:-:|\n| webhook | yes |\n| retry job | no |\n\nI will:\n\n1. derive a key from the order\n2. record it in the ledger",
    )
    .addToolCall("Edit", { file_path: "src/refund.rs", old_string, new_string }, "The file was updated.")
    .addToolCall(
      "Bash",
      { command: "cargo test --workspace" },
      "Exit code 137\n   Compiling ledger v0.9.2\nKilled",
    )
    .saveAsEnded(
      "oom_killed",
      `\x1b[32m●\x1b[0m \x1b[1mUpdate\x1b[0m(src/refund.rs)\n  \x1b[2mAdded 2 lines, removed 1\x1b[0m\n\n\x1b[31m●\x1b[0m \x1b[1mBash\x1b[0m(cargo test --workspace)\n  \x1b[38;5;114mCompiling\x1b[0m ledger v0.9.2\n  \x1b[31mKilled\x1b[0m\n\x1b[38;2;120;120;130m${"─".repeat(80)}\x1b[0m\n> \x1b[7m_\x1b[0m`,
    );
}
