// What the dialog says of one parent.

import { el, faint, standing, stateBadge, tableParts } from "./dom.js";

function stageText(stage, rollout) {
  if (stage.name === rollout.stage) return el("b", {}, rollout.phase);
  if (stage.revision === rollout.revision) return "passed";
  return stage.revision ? `at revision ${stage.revision}` : "not reached";
}

// describeRollout leaves out a message that has been said already.
function describeRollout(rollout, said = "") {
  const stages = (rollout.stages ?? []).map((stage) => el("li", {}, `${stage.name}: `, stageText(stage, rollout)));
  return [
    el("h3", {}, `Rollout of revision ${rollout.revision}`),
    el("ol", { class: "stages" }, stages),
    el("p", {}, faint(rollout.pinned > 0 && `Revision ${rollout.pinned} is pinned. `, !said.includes(rollout.message) && rollout.message)),
  ];
}

// answers lists first the members that wait, and last those that are not placed.
function answers(members, { rollout, replicas }) {
  const columns = [
    ["Member", (a) => a.member],
    ["State", (a) => (a.state ? stateBadge(a.state) : faint(a.placed ? "placed" : "not placed"))],
    rollout && ["Revision", (a) => a.revision],
    replicas && ["Replicas", (a) => a.replicas && `${a.replicas.ready ?? 0}/${a.replicas.desired ?? 0}`],
    ["Why", (a) => [el("code", {}, a.field), " ", a.because.replace(`${a.field} `, "")]],
    ["Held up by", (a) => a.waitsFor],
  ].filter(Boolean);
  const rank = (a) => (a.waitsFor ? 0 : a.placed ? 1 : 2);
  const rows = members.toSorted((a, b) => rank(a) - rank(b)).map((a) => columns.map(([, content]) => content(a)));
  return el("table", {}, tableParts(columns.map(([title]) => title), rows));
}

export function describe(parent) {
  const { why, status } = parent;
  const parts = [el("p", {}, standing(parent), " ", parent.message)];
  for (const approval of why.approvals ?? []) {
    parts.push(el("p", {}, el("code", {}, "hanse approve"), ` would ${approval.message}.`));
  }
  if (status.rollout) parts.push(...describeRollout(status.rollout, parent.message));
  if (status.replicas) parts.push(el("h3", {}, `Replicas: ${status.replicas.ready ?? 0} of ${status.replicas.desired ?? 0} ready`));
  return [...parts, answers(why.members, status)];
}
