// Formats numbers and times in the user's locale and time zone.

const NUMBER_FORMAT = new Intl.NumberFormat();
const COST_FORMAT = new Intl.NumberFormat(undefined, { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const COMPACT_FORMAT = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 });

/**
 * Returns a function that formats Unix seconds with `options`, or gives "" for an invalid time.
 * @param {Intl.DateTimeFormatOptions} options
 * @returns {(ts?: number | null) => string}
 */
function createTimeFormatter(options) {
  const format = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return (ts) => (ts != null && Math.abs(ts) < 8e12 ? format.format(ts * 1000) : "");
}

export const DAY_SECONDS = 86400;
export const formatNumber = NUMBER_FORMAT.format;
export const formatCompact = COMPACT_FORMAT.format;
export const formatMonthDay = createTimeFormatter({ month: "short", day: "numeric" });
export const formatMonthYear = createTimeFormatter({ month: "short", year: "numeric" });
export const formatDate = createTimeFormatter({ dateStyle: "medium" });
export const formatTime = createTimeFormatter({ timeStyle: "short" });
export const formatTimeWithSeconds = createTimeFormatter({ timeStyle: "medium" });
export const formatDateTime = createTimeFormatter({ dateStyle: "medium", timeStyle: "short" });

/**
 * Formats `seconds` like `2h 5m`.
 * @param {number} [seconds]
 */
export function formatDuration(seconds) {
  if (seconds === undefined) return "";
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)}d ${hours % 24}h`;
  if (hours >= 1) return `${hours}h ${minutes % 60}m`;
  return minutes >= 1 ? `${minutes}m` : `${Math.round(seconds)}s`;
}

/**
 * Formats a cost estimate in dollars, as the CLI does. Unpriced tokens show as "unpriced", never $0.
 * @param {number} [estimate]
 */
export function formatCost(estimate, unpricedTokens = 0) {
  const priced = estimate ? (estimate < 0.005 ? "<$0.01" : `~$${COST_FORMAT.format(estimate)}`) : "";
  return [priced, unpricedTokens > 0 && "unpriced"].filter(Boolean).join(" + ");
}

/**
 * Quotes `text` for a POSIX shell, if it needs quoting.
 * @param {string} text
 */
export function quoteShellArgument(text) {
  return /^[\w:=./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/**
 * Returns the command that writes the report of one session.
 * @param {string} host
 * @param {string} id
 */
export function formatReportCommand(host, id) {
  const separator = host.startsWith("-") ? "=" : " ";
  return `xa-archive report --session${separator}${quoteShellArgument(`${host}:${id}`)} -o session.html`;
}

/**
 * Formats `count` with `noun`, which is pluralised unless `count` is 1.
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} text */
export function capitalize(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
