// @ts-check
// Everything from the node is put on the page as text, never as markup.

/**
 * @typedef {{mode: string, at: number, cause: string}} Change
 * @typedef {{upstream: ?string, pending: number, oldest_pending_age_ms: number, replayed: number,
 *   refused: number, conflicts: number, drill_left_ms: number}} Sidecar
 * @typedef {{version: string, now: number, mode: string, uptime_seconds: number, keys: number,
 *   clients: {connected: number}, used_memory: number, disk_bytes: number, expired_keys: number,
 *   evicted_keys: number, sidecar: Sidecar, modes: Change[]}} Status
 * @typedef {{commands: string[], problem: string, flag: ?string, note: string}} Advice
 * @typedef {{prefix: string, commands: number, missed: number, refused: number, advice: Advice[]}} Prefix
 * @typedef {{window_seconds: number, commands: number, answered_share: ?number, prefixes: Prefix[]}} Readiness
 * @typedef {Record<string, number>} Point
 * @typedef {{title: string, format: (value: number) => string, lines: Record<string, string>, needsUpstream?: boolean}} Chart
 */

const REFRESH_MS = 1000;
const SHOWN_CHANGES = 6;
const SHOWN_PREFIXES = 30;
const LINE_COLORS = ["standalone", "fallback", "normal"];

/** @type {Record<string, string>} */
const MEANINGS = {
  standalone: "This node has no upstream, and keeps its own data.",
  normal: "The upstream answers.",
  fallback: "The upstream is down. This node answers from what it holds, and journals writes.",
  recovering: "The upstream is back, and journaled writes are being replayed.",
  unreachable: "The node does not answer. What is shown is out of date.",
};

/** @param {number} value */
const count = (value) => value.toLocaleString("en", value < 1e5 ? {} : { notation: "compact" });

/**
 * A value in the largest unit that it reaches.
 * @param {number} value
 * @param {Record<string, number>} units
 */
function scaled(value, units) {
  const sizes = Object.entries(units);
  const [name, size] = sizes.findLast(([, size]) => value >= size) ?? sizes[0];
  return `${Number((value / size).toPrecision(value < 10 * size ? 2 : 3))} ${name}`;
}

/** @param {number} value */
const bytes = (value) => scaled(value, { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 });
/** @param {number} ms */
const time = (ms) => scaled(ms, { ms: 1, s: 1e3, min: 6e4, h: 36e5, days: 864e5 });
/** @param {number} value */
const micros = (value) => (value < 1000 ? `${value} µs` : time(value / 1000));
/** @param {string} name */
const color = (name) => `var(--${name})`;

/** @type {Chart[]} */
const CHARTS = [
  { title: "Commands a second", format: count, lines: { commands: "all", refused: "refused" } },
  {
    title: "Reads a second",
    format: count,
    lines: { memory_hits: "memory", disk_hits: "disk", upstream_reads: "upstream" },
  },
  {
    title: "Writes that await replay",
    format: count,
    lines: { pending: "pending", conflicts: "new conflicts" },
    needsUpstream: true,
  },
  { title: "Time on this node", format: micros, lines: { median_micros: "median", p99_micros: "p99" } },
  { title: "Size", format: bytes, lines: { used_memory: "memory", disk_bytes: "disk" } },
  { title: "Expiry sweep", format: time, lines: { sweep_lateness_ms: "late by" } },
];

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {(Node | string)[]} children
 * @param {{className?: string, style?: string, title?: string}} [properties]
 */
function element(tag, children, properties) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  return node;
}

/**
 * Leaves a part alone if it reads the same, so that a flag can be selected and copied.
 * @param {string} id
 * @param {HTMLElement[]} children
 */
function fill(id, children) {
  const old = [...part(id).children];
  children.forEach((child, at) => {
    if (!old[at]) part(id).append(child);
    else if (child.tagName !== "TR") old[at].replaceWith(child);
    else
      [...child.children].forEach((cell, column) => {
        const oldCell = old[at].children[column];
        if (!cell.isEqualNode(oldCell)) oldCell.replaceWith(cell);
      });
  });
  for (const extra of old.slice(children.length)) extra.remove();
}

/**
 * @param {string} mode
 * @param {string} [meaning]
 */
function showMode(mode, meaning = MEANINGS[mode]) {
  document.title = `${mode} · holdover`;
  part("banner").style.setProperty("--mode", color(mode));
  part("mode").textContent = mode;
  part("meaning").textContent = meaning;
}

/** @param {Status} status */
function showFigures(status) {
  const { sidecar } = status;
  const upstream = sidecar.upstream ? ` · in front of ${sidecar.upstream}` : "";
  part("node").textContent = `${status.version} · up ${time(status.uptime_seconds * 1000)}${upstream}`;
  const figures = Object.entries({
    ...(sidecar.upstream && {
      Pending: count(sidecar.pending),
      "Oldest pending": sidecar.pending ? time(sidecar.oldest_pending_age_ms) : "none",
      Replayed: count(sidecar.replayed),
      Conflicts: count(sidecar.conflicts),
      Refused: count(sidecar.refused),
    }),
    Clients: count(status.clients.connected),
    Keys: count(status.keys),
    Expired: count(status.expired_keys),
    Evicted: count(status.evicted_keys),
  });
  fill(
    "figures",
    figures.map(([name, value]) => element("div", [element("dt", [name]), element("dd", [value])])),
  );
}

/**
 * @param {Status} status
 * @param {Point | undefined} point
 */
function showReplay(status, point) {
  part("replay").hidden = status.mode !== "recovering";
  const { pending } = status.sidecar;
  // The point is up to a second older than the status.
  const replayed = point ? point.replayed + Math.max(point.pending - pending, 0) : 0;
  Object.assign(part("progress"), { max: Math.max(replayed + pending, 1), value: replayed });
  part("replayed").textContent = `${count(replayed)} replayed, ${count(pending)} to go`;
}

/**
 * Each mode with the time at which it ended.
 * @param {Status} status
 */
const spans = ({ modes, now }) => modes.map((change, at) => ({ ...change, end: modes[at + 1]?.at ?? now }));

/**
 * @param {Chart} chart
 * @param {Point[]} points
 * @param {Status} status
 */
function drawChart({ title, format, lines }, points, status) {
  const start = points[0]?.at ?? status.now;
  const width = Math.max((points.at(-1)?.at ?? start) - start, 1);
  const x = (/** @type {number} */ at) => (Math.max(at - start, 0) / width) * 1000;
  const peak = Math.max(0, ...points.flatMap((point) => Object.keys(lines).map((name) => point[name])));
  const plot = shape("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img", "aria-label": title });
  for (const { mode, at, end } of spans(status)) {
    if (mode !== "fallback" && mode !== "recovering") continue;
    plot.append(shape("rect", { x: x(at), width: Math.max(x(end) - x(at), 0), height: 100, fill: color(mode) }));
  }
  const legend = Object.entries(lines).map(([name, label], number) => {
    const stroke = color(LINE_COLORS[number]);
    const path = points.map((point) => `${x(point.at)},${99 - (point[name] / (peak || 1)) * 96}`);
    plot.append(shape("polyline", { points: path.join(" "), stroke }));
    return element("span", [`${label} ${format(points.at(-1)?.[name] ?? 0)}`], { style: `color: ${stroke}` });
  });
  const scale = element("span", [`peak ${format(peak)}`], { className: "scale" });
  legend.push(element("span", [`last ${time(Math.round(width / 1000) * 1000)}`], { className: "span faint" }));
  return element("figure", [
    element("figcaption", [title, scale]),
    plot,
    element("div", legend, { className: "legend" }),
  ]);
}

/** @param {Status} status */
function showModes(status) {
  part("modes").hidden = !status.sidecar.upstream;
  const all = spans(status);
  fill(
    "timeline",
    all.map(({ mode, at, end }) =>
      element("div", [], {
        title: `${mode}, ${time(end - at)}`,
        style: `flex: ${end - at + 1}; background: ${color(mode)}`,
      }),
    ),
  );
  fill(
    "changes",
    all
      .slice(-SHOWN_CHANGES)
      .reverse()
      .map(({ mode, at, end, cause }) =>
        element("tr", [
          element("td", [new Date(at).toLocaleString("sv")]),
          element("td", [mode], { style: `color: ${color(mode)}` }),
          element("td", [time(end - at)]),
          element("td", [cause]),
        ]),
      ),
  );
}

/** @param {Advice} advice */
const describe = ({ commands, problem, flag, note }) => [
  element("p", [`${commands.join(", ")} ${problem}.`]),
  element("p", flag ? [element("code", [flag]), element("span", [note])] : [note], { className: flag ? "" : "faint" }),
];

/** @param {?Readiness} readiness */
function showReadiness(readiness) {
  part("readiness").hidden = !readiness;
  if (!readiness) return;
  const { answered_share: share, commands, window_seconds: seconds, prefixes } = readiness;
  part("share").textContent =
    share === null
      ? "No traffic has been seen lately."
      : `Fallback would answer ${Math.floor(share * 1000) / 10}% of the ${count(commands)} commands of the last ${time(seconds * 1000)}.`;
  fill(
    "prefixes",
    prefixes
      .slice(0, SHOWN_PREFIXES)
      .map(({ prefix, commands, missed, refused, advice }) =>
        element("tr", [
          element("td", [element("code", [prefix || "(no key)"])]),
          ...[commands, missed, refused].map((value) => element("td", [count(value)], { className: "number" })),
          element("td", advice.length ? advice.flatMap(describe) : ["All would be answered."]),
        ]),
      ),
  );
}

/** @param {{status: Status, readiness: ?Readiness, series: Point[]}} overview */
function show({ status, readiness, series }) {
  const { upstream, drill_left_ms: drill } = status.sidecar;
  showMode(
    status.mode,
    drill ? `A drill: this node acts as if the upstream were down for ${time(drill)} more.` : undefined,
  );
  showFigures(status);
  showReplay(status, series.at(-1));
  fill(
    "charts",
    CHARTS.filter((chart) => upstream || !chart.needsUpstream).map((chart) => drawChart(chart, series, status)),
  );
  showModes(status);
  showReadiness(readiness);
}

async function refresh() {
  // A relative address would inherit a password typed into the page's own, which fetch refuses.
  const address = new URL("status.json", location.origin + location.pathname);
  const overview = await fetch(address, { signal: AbortSignal.timeout(5000) })
    .then((response) => response.json())
    .catch(() => null);
  setTimeout(refresh, REFRESH_MS);
  if (overview) show(overview);
  else showMode("unreachable");
}

refresh();
