// Charts in SVG. All marks of one colour are one path, so ten thousand draw as fast as ten.

import { getSessionHash, groupBySize, TONES } from "./data.js";
import { createElement, createSvgElement } from "./dom.js";
import {
  DAY_SECONDS,
  formatCompact,
  formatCount,
  formatDate,
  formatDateTime,
  formatDuration,
  formatMonthDay,
  formatMonthYear,
  formatNumber,
  formatTime,
} from "./format.js";

/** @typedef {import("./data.js").Session} Session */
/** @typedef {{lines: string[], onClick?: () => void, box: number[]}} Hit */
/** @typedef {{marks: SVGElement[], hitTest: (x: number, y: number) => Hit | undefined}} Drawing */
/** @typedef {{className: string, name: string}} Series */

const AXIS_HEIGHT = 22;
const LANE_HEIGHT = 26;
const MAX_LANES = 9;
const MIN_AXIS_DOLLARS = 0.02;

/**
 * Returns the SVG path data of a rectangle.
 * @param {number[]} box x, y, width and height
 */
function formatRectanglePath(box) {
  const [x, y, width, height] = box.map((length) => length.toFixed(1));
  return `M${x} ${y}h${width}v${height}h-${width}z`;
}

/** @param {number} x @param {number} y @param {string} anchor @param {string} text */
function createLabel(x, y, anchor, text) {
  return createSvgElement("text", { x, y, "text-anchor": anchor }, text);
}

/**
 * Creates a chart with a tooltip for the mark under the pointer. Calls `draw` whenever its width changes.
 * @param {string} description
 * @param {number} height
 * @param {(width: number) => Drawing} draw
 */
function createChart(description, height, draw) {
  const svgRoot = createSvgElement("svg", { role: "img", "aria-label": description, width: "100%", height });
  const [highlight, tooltip] = [
    createSvgElement("path", { class: "highlight" }),
    createElement("div", { class: "tooltip", hidden: "" }),
  ];
  const container = createElement("div", "chart", svgRoot, tooltip);
  /** @type {Drawing | undefined} */
  let drawing;
  new ResizeObserver(() => {
    if (container.clientWidth === 0) return;
    drawing = draw(container.clientWidth);
    svgRoot.replaceChildren(...drawing.marks, highlight);
  }).observe(container);

  /** @param {MouseEvent} [event] */
  const updateTooltip = (event) => {
    const { left, top, width } = container.getBoundingClientRect();
    const hit = event && drawing?.hitTest(event.clientX - left, event.clientY - top);
    tooltip.hidden = !hit;
    container.classList.toggle("clickable", Boolean(hit?.onClick));
    highlight.setAttribute("d", hit ? formatRectanglePath(hit.box) : "");
    if (!hit) return undefined;
    tooltip.replaceChildren(...hit.lines.map((line) => createElement("div", "", line)));
    const x = Math.max(0, Math.min(hit.box[0] - tooltip.offsetWidth / 2, width - tooltip.offsetWidth));
    tooltip.style.translate = `${x}px ${hit.box[1] - tooltip.offsetHeight - 6}px`;
    return hit.onClick;
  };
  container.addEventListener("pointermove", updateTooltip);
  container.addEventListener("pointerleave", () => updateTooltip());
  container.addEventListener("click", (event) => updateTooltip(event)?.());
  return container;
}

/**
 * Returns the formatter and the pixel width of the date labels on an axis between two Unix times. Labels
 * include the year if the axis is long or spans two years.
 * @param {number} from
 * @param {number} until
 */
function getDateLabelFormat(from, until) {
  if (until - from > 365 * DAY_SECONDS) return { format: formatMonthYear, labelWidth: 64 };
  const [first, last] = [from, until].map((ts) => new Date(ts * 1000).getFullYear());
  return first !== last || until - from > 70 * DAY_SECONDS
    ? { format: formatDate, labelWidth: 96 }
    : { format: formatMonthDay, labelWidth: 64 };
}

/**
 * Returns labelled ticks at round local times between `from` and `until`, spaced to fit `width` pixels.
 * @param {number} from
 * @param {number} until
 * @param {number} width
 */
function computeTimeTicks(from, until, width) {
  const dateLabels = getDateLabelFormat(from, until);
  const minStep = (until - from) / Math.max(width / dateLabels.labelWidth, 1);
  const steps = [
    60,
    300,
    900,
    3600,
    3 * 3600,
    6 * 3600,
    DAY_SECONDS,
    2 * DAY_SECONDS,
    4 * DAY_SECONDS,
    7 * DAY_SECONDS,
    14 * DAY_SECONDS,
  ];
  const step = steps.find((seconds) => seconds >= minStep) ?? 0;
  const date = new Date(from * 1000);
  date.setHours(step >= DAY_SECONDS ? 24 : 0, 0, 0, 0);
  if (!step) date.setDate(1);
  const ticks = [];
  for (let ts = +date / 1000; ts <= until; ts = +date / 1000) {
    const format = !step
      ? formatMonthYear
      : date.getHours() || date.getMinutes()
        ? formatTime
        : dateLabels.format;
    if (ts >= from) ticks.push({ ts, label: format(ts) });
    if (!step) date.setMonth(date.getMonth() + Math.ceil(minStep / (30 * DAY_SECONDS)));
    else if (step >= DAY_SECONDS) date.setDate(date.getDate() + step / DAY_SECONDS);
    else date.setTime(+date + step * 1000);
  }
  return ticks;
}

/**
 * Creates a chart with a lane for each of the largest projects, and a bar for each session.
 * @param {Session[]} allSessions
 * @param {(project: string) => void} onProjectClick
 */
export function createTimelineChart(allSessions, onProjectClick) {
  const dated = allSessions.filter((session) => session.created);
  const getStart = (/** @type {Session} */ session) => session.created ?? 0;
  const getEnd = (/** @type {Session} */ session) => getStart(session) + (session.duration ?? 0);
  const lanes = groupBySize(dated, (session) => session.project ?? "");
  const projectLaneCount = lanes.length > MAX_LANES ? MAX_LANES - 1 : MAX_LANES;
  if (lanes.length > MAX_LANES) {
    const rest = lanes.splice(projectLaneCount);
    lanes.push([`${rest.length} others`, rest.flatMap(([, members]) => members)]);
  }
  const from = dated.reduce((earliest, session) => Math.min(earliest, getStart(session)), Infinity);
  const until = dated.reduce((latest, session) => Math.max(latest, getEnd(session)), from + 60);
  const bottom = lanes.length * LANE_HEIGHT;

  return createChart(
    "Sessions over time by project. The table lists the same sessions.",
    bottom + AXIS_HEIGHT,
    (width) => {
      const left = width < 560 ? 92 : 140;
      const minBarWidth = Math.max(1.5, Math.min(5, (2 * width) / dated.length));
      const scaleX = (/** @type {number} */ ts) =>
        left + ((ts - from) / (until - from)) * (width - left - minBarWidth);
      // Bad endings are taller, so that they are distinguishable without colour.
      const getBarBox = (/** @type {Session} */ session, /** @type {number} */ lane) => {
        const height = session.tone === "bad" ? 18 : 10;
        const length = Math.max(minBarWidth, scaleX(getEnd(session)) - scaleX(getStart(session)));
        return [scaleX(getStart(session)), (lane + 0.5) * LANE_HEIGHT - height / 2, length, height];
      };
      const maxLabelLength = Math.floor((left - 10) / 7);
      const laneMarks = lanes.flatMap(([name], lane) => [
        createSvgElement("path", { class: "grid", d: `M${left} ${(lane + 0.5) * LANE_HEIGHT}H${width}` }),
        createLabel(
          0,
          (lane + 0.5) * LANE_HEIGHT + 4,
          "start",
          name.length > maxLabelLength ? `${name.slice(0, maxLabelLength - 1)}…` : name || "no project",
        ),
      ]);
      const ticks = computeTimeTicks(from, until, width - left).flatMap(({ ts, label }) => [
        createSvgElement("path", { class: "grid", d: `M${scaleX(ts)} 0V${bottom}` }),
        createLabel(
          scaleX(ts),
          bottom + 17,
          "middle",
          scaleX(ts) + 3.3 * label.length < width + 12 ? label : "",
        ),
      ]);
      const bars = [...TONES].reverse().map((tone) => {
        const boxes = lanes.flatMap(([, members], lane) =>
          members
            .filter((session) => session.tone === tone)
            .map((session) => formatRectanglePath(getBarBox(session, lane))),
        );
        return createSvgElement("path", { class: `mark ${tone}`, d: boxes.join("") });
      });
      /** @type {Drawing["hitTest"]} */
      const hitTest = (pointerX, pointerY) => {
        const lane = Math.floor(pointerY / LANE_HEIGHT);
        if (pointerX < left - 6) {
          if (!lanes[lane] || lane >= projectLaneCount) return undefined;
          const [project, members] = lanes[lane];
          return {
            lines: [project || "no project", `List its ${formatCount(members.length, "session")}`],
            onClick: () => onProjectClick(project),
            box: [0, lane * LANE_HEIGHT + 2, left - 6, LANE_HEIGHT - 4],
          };
        }
        const getDistance = (/** @type {Session} */ session) => {
          const [barLeft, , length] = getBarBox(session, lane);
          return (
            Math.max(barLeft - pointerX, pointerX - barLeft - length, 0) - (session.tone === "bad" ? 0.5 : 0)
          );
        };
        const nearest = lanes[lane]?.[1].reduce((best, session) =>
          getDistance(session) < getDistance(best) ? session : best,
        );
        if (!nearest || getDistance(nearest) > 10) return undefined;
        const when = `${formatDateTime(nearest.created)}  ${formatDuration(nearest.duration)}`;
        return {
          lines: [nearest.heading, nearest.ending, when],
          onClick: () => location.assign(getSessionHash(nearest)),
          box: getBarBox(nearest, lane),
        };
      };
      return { marks: [...laneMarks, ...ticks, ...bars], hitTest };
    },
  );
}

/**
 * Divides the range of the Unix `times` into days, or into whole weeks if it spans 70 days or more.
 * @param {number[]} times
 */
export function computePeriods(times) {
  const getLocalDay = (/** @type {number} */ ts) =>
    Math.floor((ts - new Date(ts * 1000).getTimezoneOffset() * 60) / DAY_SECONDS);
  const days = times.map(getLocalDay).filter(Number.isFinite);
  const earliest = days.reduce((a, b) => Math.min(a, b), days[0] ?? 0);
  const last = days.reduce((a, b) => Math.max(a, b), earliest);
  const periodDays = last - earliest < 70 ? 1 : 7 * Math.ceil((last - earliest) / 490);
  // Day 0 was a Thursday, and a week starts on Monday.
  const first = periodDays === 1 ? earliest : earliest - ((earliest + 3) % 7);
  return {
    name: periodDays === 1 ? "day" : periodDays === 7 ? "week" : `${periodDays / 7} weeks`,
    count: Math.floor((last - first) / periodDays) + 1,
    getIndex: (/** @type {number} */ ts) => Math.floor((getLocalDay(ts) - first) / periodDays),
    getStart: (/** @type {number} */ period) => +new Date(1970, 0, 1 + first + period * periodDays) / 1000,
  };
}

/**
 * Creates a chart with a stacked column for each period.
 * @param {string} description
 * @param {ReturnType<typeof computePeriods>} periods
 * @param {Series[]} series from the bottom up
 * @param {{ts: number, values: number[]}[]} points with a value for each series
 * @param {string} unit the prefix of each number, such as "$"
 */
export function createColumnChart(description, periods, series, points, unit) {
  const [top, bottom, left] = [8, 150, 44];
  const stacks = Array.from({ length: periods.count }, () => series.map(() => 0));
  for (const { ts, values } of points) {
    const period = periods.getIndex(ts);
    if (stacks[period]) stacks[period] = stacks[period].map((total, index) => total + values[index]);
  }
  const sum = (/** @type {number[]} */ values) => values.reduce((a, b) => a + b, 0);
  const maxTotal = Math.max(unit ? MIN_AXIS_DOLLARS : 2, ...stacks.map(sum));
  const power = 10 ** Math.floor(Math.log10(maxTotal / 2));
  const axisMax = 2 * power * Math.ceil(maxTotal / 2 / power);
  const scaleY = (/** @type {number} */ value) => bottom - (value / axisMax) * (bottom - top);

  return createChart(description, bottom + AXIS_HEIGHT, (width) => {
    const slotWidth = (width - left) / periods.count;
    const columnWidth = Math.min(slotWidth * 0.74, 36);
    const getCenterX = (/** @type {number} */ period) => left + (period + 0.5) * slotWidth;
    const getSegmentBox = (
      /** @type {number} */ period,
      /** @type {number} */ low,
      /** @type {number} */ high,
    ) => [getCenterX(period) - columnWidth / 2, scaleY(high), columnWidth, scaleY(low) - scaleY(high)];
    const gridMarks = [0, axisMax / 2, axisMax].flatMap((value) => [
      createSvgElement("path", { class: "grid", d: `M${left} ${scaleY(value)}H${width}` }),
      createLabel(
        left - 6,
        scaleY(value) + 4,
        "end",
        unit + (unit && value && axisMax <= 2 ? value.toFixed(2) : formatCompact(value)),
      ),
    ]);
    const { format, labelWidth } = getDateLabelFormat(
      periods.getStart(0),
      periods.getStart(periods.count - 1),
    );
    const ticks = stacks
      .map((_, period) => period)
      .filter(
        (period) =>
          period % Math.ceil(labelWidth / slotWidth) === 0 &&
          getCenterX(period) < width - labelWidth / 2 + 10,
      )
      .map((period) =>
        createLabel(getCenterX(period), bottom + 17, "middle", format(periods.getStart(period))),
      );
    const bars = series.map(({ className }, index) => {
      const boxes = stacks.map((stack, period) =>
        getSegmentBox(period, sum(stack.slice(0, index)), sum(stack.slice(0, index + 1))),
      );
      return createSvgElement("path", {
        class: `mark ${className}`,
        d: boxes.map(formatRectanglePath).join(""),
      });
    });
    /** @type {Drawing["hitTest"]} */
    const hitTest = (pointerX) => {
      const period = Math.floor((pointerX - left) / slotWidth);
      const stack = stacks[period];
      if (!stack || sum(stack) === 0) return undefined;
      const parts = series.flatMap((entry, index) =>
        stack[index] ? [`${entry.name}: ${unit}${formatNumber(Number(stack[index].toFixed(2)))}`] : [],
      );
      return {
        lines: [formatDate(periods.getStart(period)), ...parts],
        box: getSegmentBox(period, 0, sum(stack)),
      };
    };
    return { marks: [...gridMarks, ...ticks, ...bars], hitTest };
  });
}

/** @param {Series[]} series */
export function createLegend(series) {
  return createElement(
    "ul",
    "legend",
    ...series.map(({ className, name }) =>
      createElement("li", "", createElement("i", `dot ${className}`), name),
    ),
  );
}
