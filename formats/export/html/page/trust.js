// The heading, and the summary of what was recorded and how far to trust it.

import { termList } from "./details.js";
import { byId, element } from "./dom.js";
import { WALL } from "./events.js";
import { countOf, formatCount, formatShare, formatWeight } from "./format.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./profile.js").Run} Run
 */

/** @param {Run["diagnostics"][0]} diagnostic */
const isWarning = ({ severity }) => severity === "warning";

/** @param {Run["diagnostics"][0]} diagnostic */
function diagnosticItem(diagnostic) {
  const { kind, subject, samples, advice } = diagnostic;
  const about = [subject, samples ? countOf(samples, "sample") : ""].filter(Boolean).join(" · ");
  const heading = element("b", "", kind.replaceAll("_", " "));
  return element(
    "li",
    isWarning(diagnostic) ? "warning" : "",
    heading,
    ` ${about}`,
    element("p", "faint", advice),
  );
}

/** @param {Run} run */
function qualityTable(run) {
  const headings = ["Event", "Samples", "Whole stacks", "With a guessed step", "Unnamed"];
  const rows = run.events.map(({ event, samples, complete, guessed, unnamed }) => {
    const cells = [
      event,
      formatCount(samples),
      ...[complete, guessed, unnamed].map((n) => formatShare(n, samples)),
    ];
    return element("tr", "", ...cells.map((text) => element("td", "", text)));
  });
  return element(
    "table",
    "quality",
    element("tr", "", ...headings.map((text) => element("th", "", text))),
    ...rows,
  );
}

/**
 * @param {Profile} profile
 * @param {Run} run
 */
function runSection(profile, run) {
  const side = profile.differential ? `${run.side ? "After" : "Before"}: ` : "";
  return element(
    "section",
    "",
    element("h3", "", side + run.command),
    termList([["Duration", formatWeight(run.durationNs, "nanoseconds")], ...run.facts]),
    qualityTable(run),
    run.diagnostics.length
      ? element("ul", "diagnostics", ...run.diagnostics.map(diagnosticItem))
      : element("p", "faint", "The analysis found no reason for doubt."),
  );
}

/** @param {Profile} profile */
export function showSummary(profile) {
  const { runs, sides } = profile;
  const duration = formatWeight(Math.max(0, ...runs.map((run) => run.durationNs)), "nanoseconds");
  const subtitle = profile.differential
    ? `${sides[0].label} → ${sides[1].label}`
    : `recorded for ${duration}`;
  document.title = `${profile.title} · spoolprof`;
  byId("title").textContent = byId("title").title = profile.title;
  byId("subtitle").textContent = sides[0].filters ? `${subtitle} · only ${sides[0].filters}` : subtitle;
  byId("notes").replaceChildren(...profile.notes.map((note) => element("p", "", note)));
  byId("runs").replaceChildren(...runs.map((run) => runSection(profile, run)));
}

/**
 * @param {Profile} profile
 * @param {import("./events.js").EventChoice} event
 */
export function showTrustBadge({ runs, events }, event) {
  const rows = runs.flatMap((run) => run.events);
  const names = events.filter((_, index) => event.counts[index]).map(({ name }) => name);
  // An export of wall time has figures only for the whole.
  const counts = rows.filter((row) => names.includes(row.event) || row.event === WALL);
  const sum = (/** @type {"samples" | "complete"} */ field) =>
    counts.reduce((all, row) => all + row[field], 0);
  const warnings = runs.flatMap((run) => run.diagnostics).filter(isWarning).length;
  const whole = sum("samples")
    ? `${formatShare(sum("complete"), sum("samples"))} whole stacks`
    : "no samples";
  byId("trust").textContent = warnings ? `${whole} · ${countOf(warnings, "warning")}` : whole;
  byId("trust").classList.toggle("warning", warnings > 0 || sum("complete") < 0.95 * sum("samples"));
}
