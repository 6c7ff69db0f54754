// Renders a conversation's steps: messages in full, and tool calls collapsed.

import { readJsonBlock } from "./data.js";
import { createDetails, createElement, createPre } from "./dom.js";
import { formatDateTime, formatDuration } from "./format.js";

/**
 * @typedef {object} Step
 * @property {"prompt" | "reply" | "thinking" | "note" | "tool_call" | "tool_result" | "plan" | "question" | "answer" | "todos" | "compaction" | "interrupt" | "api_error"} kind
 * @property {number | null} ts
 * @property {string} text HTML in a reply and a plan, and plain text otherwise
 * @property {string} [call_id]
 * @property {string} [tool]
 * @property {string} [about]
 * @property {boolean} [is_diff]
 * @property {boolean} [is_error]
 * @property {boolean} [rewound]
 * @property {string} [subagent]
 */
/** @typedef {{id: string, description: string | null, block: string}} Subagent */

/** A long conversation is laid out in chunks of this many steps, each when it enters the viewport. */
const STEPS_PER_CHUNK = 200;
/** A note with more characters is collapsed. */
const MAX_INLINE_NOTE_LENGTH = 240;
/** One word, or an absolute path with spaces but none of a command's options and operators. */
const PATH_PATTERN = /^\S+$|^(?:[/~]|\w:\\)(?!.* [-&|>]).*$/;
const TODO_PATTERN = /^- \[([ x])\] /m;

/** @type {Record<string, string>} */
const DIFF_CLASSES = { "+": "added", "-": "removed", "@": "hunk-header" };

/** @param {string} text */
function renderDiff(text) {
  return createPre(
    "diff",
    text.split("\n").map((line) => createElement("span", DIFF_CLASSES[line[0]] ?? "", `${line}\n`)),
  );
}

/**
 * Renders the counts of added and removed lines in the diff `text`.
 * @param {string} text
 */
function renderDiffStat(text) {
  const countLines = (/** @type {RegExp} */ pattern) => text.match(pattern)?.length ?? 0;
  return createElement(
    "span",
    "diff-stat",
    createElement("ins", "", `+${countLines(/^\+/gm)}`),
    " ",
    createElement("del", "", `−${countLines(/^-/gm)}`),
  );
}

/**
 * Renders `name` and `preview` for a `summary` element. A path is split, so that only its directories are
 * truncated.
 * @param {string} name
 * @param {string} preview
 */
function renderSummaryLine(name, preview) {
  const separatorIndex = Math.max(preview.lastIndexOf("/"), preview.lastIndexOf("\\"));
  const [directories, file] = [preview.slice(0, separatorIndex), preview.slice(separatorIndex)];
  const isPath = separatorIndex > 0 && PATH_PATTERN.test(preview);
  return [
    createElement("b", "", name),
    isPath
      ? createElement(
          "span",
          "preview path",
          createElement("span", "", directories),
          createElement("span", "", file),
        )
      : createElement("span", "preview", preview),
  ];
}

/** @param {string} name @param {Step} step */
function renderStepLabel(name, step) {
  return createElement("div", "note", createElement("b", "", `${name} `), formatDateTime(step.ts));
}

/**
 * Renders a step's text collapsed, under the label `name`.
 * @param {string} name
 * @param {Step} step
 */
function renderCollapsedStep(name, { text }, className = "") {
  return createDetails(
    `step secondary ${className}`,
    renderSummaryLine(name, text.slice(0, 200)),
    createPre("", text),
  );
}

/**
 * Renders the steps of `agent`, and removes it from `pendingSubagents`.
 * @param {Subagent} agent
 * @param {Set<Subagent>} pendingSubagents
 */
function renderSubagent(agent, pendingSubagents) {
  pendingSubagents.delete(agent);
  return renderSteps(readJsonBlock(agent.block), pendingSubagents);
}

/**
 * Renders `call` collapsed, with its `result` and the steps of any subagent that it started.
 * @param {Step} call
 * @param {Step | undefined} result
 * @param {Set<Subagent>} pendingSubagents
 */
function renderToolCall(call, result, pendingSubagents) {
  const subagentId = call.subagent ?? result?.subagent;
  const agent = subagentId ? [...pendingSubagents].find(({ id }) => id === subagentId) : undefined;
  const duration = result?.ts && call.ts ? result.ts - call.ts : 0;
  const summary = [
    ...renderSummaryLine(call.tool ?? "", call.about ?? call.text.slice(0, 200)),
    call.is_diff && renderDiffStat(call.text),
    result?.is_error && createElement("span", "badge bad", "failed"),
    !result && createElement("span", "badge doubtful", "no answer"),
    duration >= 1 && createElement("span", "note", formatDuration(duration)),
  ];
  return createDetails(
    agent ? "step subagent" : "step",
    summary,
    call.is_diff ? renderDiff(call.text) : createPre("input", call.text),
    agent && renderSubagent(agent, pendingSubagents),
    result && createPre(result.is_error ? "failed" : "", result.text || "(no output)"),
  );
}

/** @param {Step} step */
function renderReply(step) {
  const prose = createElement("div", { class: "reply", title: formatDateTime(step.ts) });
  // The only HTML in the data: Markdown that was sanitised when the report was written.
  prose.innerHTML = step.text;
  return prose;
}

/**
 * Renders a question step. Each line of its text that starts with a dash is a choice.
 * @param {Step} step
 */
function renderQuestion(step) {
  const panel = createElement("div", "panel question", renderStepLabel("Question", step));
  for (const line of step.text.split("\n").filter(Boolean)) {
    if (!line.startsWith("- ")) panel.append(createElement("p", "", line));
    else if (panel.lastChild instanceof HTMLUListElement)
      panel.lastChild.append(createElement("li", "", line.slice(2)));
    else panel.append(createElement("ul", "", createElement("li", "", line.slice(2))));
  }
  return panel;
}

/** @param {Step} step @param {boolean} isOpen */
function renderChecklist(step, isOpen) {
  const parts = step.text.split(TODO_PATTERN);
  const items = parts.flatMap((marker, index) =>
    index % 2 ? [{ done: marker === "x", text: parts[index + 1].trim() }] : [],
  );
  const remaining = items.filter(({ done }) => !done);
  const preview = [
    `${items.length - remaining.length} of ${items.length} done`,
    !isOpen && remaining[0]?.text,
  ];
  const rows = items.map(({ done, text }) =>
    createElement(
      "li",
      "",
      createElement("input", { type: "checkbox", disabled: "", checked: done ? "" : undefined }),
      text,
    ),
  );
  const element = createDetails(
    "step todos",
    renderSummaryLine("Todos", preview.filter(Boolean).join(" · ")),
    createElement("ul", "checklist", rows),
  );
  element.open = isOpen;
  return element;
}

/**
 * Renders `stepList`, with each tool result under its call.
 * @param {Step[]} stepList
 * @param {Set<Subagent>} pendingSubagents
 * @returns {HTMLElement}
 */
function renderSteps(stepList, pendingSubagents) {
  const filterByKind = (/** @type {Step["kind"]} */ kind) => stepList.filter((step) => step.kind === kind);
  const calls = new Set(filterByKind("tool_call").map((step) => step.call_id));
  const results = new Map(filterByKind("tool_result").map((step) => [step.call_id, step]));
  const todos = filterByKind("todos");
  const renderStep = (/** @type {Step} */ step) => {
    switch (step.kind) {
      case "prompt":
        return createElement("div", "prompt", renderStepLabel("You", step), step.text);
      case "answer":
        return createElement("div", "prompt answer", renderStepLabel("Your answer", step), step.text);
      case "plan":
        return createElement("div", "panel plan", renderStepLabel("Plan", step), renderReply(step));
      case "question":
        return renderQuestion(step);
      case "todos":
        // Only the first and last lists are open, since consecutive ones differ little.
        return renderChecklist(step, step === todos[0] || step === todos.at(-1));
      case "compaction":
        return renderCollapsedStep("Compacted to a summary", step, "compaction");
      case "reply":
        return renderReply(step);
      case "tool_call":
        return renderToolCall(step, results.get(step.call_id), pendingSubagents);
      case "tool_result":
        return !calls.has(step.call_id) && renderCollapsedStep("Result", step);
      case "thinking":
        return renderCollapsedStep("Thinking", step);
      case "note":
        return step.text.length > MAX_INLINE_NOTE_LENGTH || step.text.includes("\n")
          ? renderCollapsedStep("Note", step)
          : createElement("p", "note short-note", createElement("b", "", "Note "), step.text);
      default:
        return createElement("p", "error-message", step.text);
    }
  };
  const elements = stepList.flatMap((step, index) => {
    const element = renderStep(step);
    if (!element || !step.rewound) return element || [];
    return createElement(
      "div",
      "rewound",
      !stepList[index - 1]?.rewound &&
        createElement("div", "note", "Rewound: the conversation went on without this"),
      element,
    );
  });
  const list = createElement("div", "steps");
  for (let first = 0; first < elements.length; first += STEPS_PER_CHUNK) {
    // The last chunks are always laid out, so that scrolling to the end is exact.
    const isLazy = elements.length - first > 2 * STEPS_PER_CHUNK;
    list.append(createElement("div", isLazy ? "chunk" : "", elements.slice(first, first + STEPS_PER_CHUNK)));
  }
  return list;
}

/**
 * Renders a conversation. Each subagent goes under the call that started it, or else at the end.
 * @param {Step[]} stepList
 * @param {Subagent[]} subagents
 */
export function renderConversation(stepList, subagents) {
  const pendingSubagents = new Set(subagents);
  const list = renderSteps(stepList, pendingSubagents);
  for (const agent of pendingSubagents) {
    const summary = renderSummaryLine("Subagent", agent.description ?? agent.id);
    list.append(
      createElement(
        "div",
        "",
        createDetails("step subagent", summary, renderSubagent(agent, pendingSubagents)),
      ),
    );
  }
  return list;
}
