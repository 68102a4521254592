// Everything from the host enters the page as a text node, through el().

const pageSize = 100;
const states = {
  r: ["Ready", "✓", "good"], g: ["Progressing", "◐", "wait"], p: ["Pending", "…", "wait"], m: ["Removing", "−", "wait"],
  h: ["Held", "‖", "wait"], d: ["Drifted", "≠", "bad"], f: ["Failed", "✕", "bad"], u: ["Unreachable", "?", "bad"],
};
const troubles = [["✓", "good"], ["…", "wait"], ["✕", "bad"]];
const $ = (id) => document.getElementById(id);

let fleet = { members: [], parents: [] };
let version = "";
let page = 0;

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child != null));
  return node;
}

const marked = (symbol, tone, text) => el("span", { class: `state ${tone}` }, `${symbol} ${text}`);
const standing = (it) => marked(...troubles[it.trouble], it.reason);
const labelsOf = (member) => Object.entries(member.labels ?? {}).map(([key, value]) => `${key}=${value}`).join(", ");
const nameOf = (parent) => (parent.namespace ? `${parent.namespace}/${parent.name}` : parent.name);

function state(name) {
  const [, symbol, tone] = Object.values(states).find(([known]) => known === name) ?? states.p;
  return marked(symbol, tone, name);
}

function rows(head, body) {
  const cell = (tag) => (content) => (content instanceof HTMLTableCellElement ? content : el(tag, {}, content));
  return [
    el("thead", {}, el("tr", {}, head.map(cell("th")))),
    el("tbody", {}, body.map(([first, ...rest]) => el("tr", {}, el("th", { scope: "row" }, first), rest.map(cell("td"))))),
  ];
}

function caches(member) {
  const all = member.caches ?? [];
  const late = all.filter((cache) => cache.state !== "Synced").map((cache) => `${cache.kind}: ${cache.state}`);
  return el("span", { title: all.map((cache) => cache.kind).join(", ") }, [`${all.length - late.length} synced`, ...late].join("; "));
}

// Each word narrows the parents, or the members, or both: whichever it occurs in.
function filtered() {
  let parents = fleet.parents;
  let members = fleet.members.map((member, column) => ({ ...member, column }));
  for (const word of $("filter").value.toLowerCase().split(/\s+/).filter(Boolean)) {
    const someParents = parents.filter((p) => `${nameOf(p)} ${p.reason}`.toLowerCase().includes(word));
    const someMembers = members.filter((m) => `${m.name} ${m.reason} ${labelsOf(m)}`.toLowerCase().includes(word));
    if (someMembers.length) members = someMembers;
    if (someParents.length || !someMembers.length) parents = someParents;
  }
  return { parents, members };
}

function gridRow(parent, members) {
  const link = el("a", { href: `#${new URLSearchParams({ namespace: parent.namespace, name: parent.name })}` }, nameOf(parent));
  const cells = members.map((member) => {
    const [name, symbol, tone] = states[parent.cells[member.column]] ?? ["not placed", "", ""];
    return el("td", { class: `cell ${tone}`, title: `${member.name}: ${name}`, "aria-label": name }, symbol);
  });
  return [link, standing(parent), ...cells, el("td", { class: "faint" }, parent.trouble ? parent.message : "")];
}

function render() {
  const { parents, members } = filtered();
  const fine = (list) => `${list.filter((it) => !it.trouble).length} of ${list.length}`;
  $("summary").textContent = `${fine(fleet.members)} members and ${fine(fleet.parents)} parents are ready`;
  $("members").replaceChildren(...rows(["Member", "Health", "Caches", "Version", "Labels", "Message"], members.map((m) => [
    m.name, [standing(m), m.suspended ? ", suspended" : null], caches(m), m.version, labelsOf(m), m.message,
  ])));

  page = Math.max(0, Math.min(page, Math.ceil(parents.length / pageSize) - 1));
  const first = page * pageSize;
  const shown = parents.slice(first, first + pageSize);
  const focused = document.activeElement.closest("#grid a")?.hash;
  $("grid").classList.toggle("dense", members.length > 10);
  $("grid").replaceChildren(...rows(
    ["Parent", "Status", ...members.map((m) => el("th", { class: "cell", title: m.name }, el("span", {}, m.name))), "Message"],
    shown.map((parent) => gridRow(parent, members)),
  ));
  focusParent(focused);
  $("previous").disabled = page === 0;
  $("next").disabled = first + pageSize >= parents.length;
  $("range").textContent = shown.length ? `${first + 1} to ${first + shown.length} of ${parents.length}`
    : fleet.parents.length ? "No parent matches the filter." : "There is no parent yet.";
}

function focusParent(hash) {
  [...$("grid").querySelectorAll("a")].find((link) => link.hash === hash)?.focus({ preventScroll: true });
}

function describe({ why, status }) {
  const row = (name) => status.members?.find((member) => member.name === name) ?? {};
  const { rollout, replicas } = status;
  const parts = [el("p", {}, why.stale ? "The status is of an earlier spec. " : null, why.ready?.message)];
  for (const approval of why.approvals ?? []) parts.push(el("p", {}, el("b", {}, "hanse approve"), ` would ${approval.message}.`));
  if (rollout) {
    parts.push(
      el("h3", {}, `Rollout of revision ${rollout.revision}: ${rollout.phase}`),
      el("p", {}, rollout.pinned ? `Revision ${rollout.pinned} is pinned. ` : null, rollout.message),
      el("ol", {}, (rollout.stages ?? []).map((stage) => el("li", {}, stage.name, ": ",
        stage.name === rollout.stage ? el("b", {}, "running") : stage.revision ? `at revision ${stage.revision}` : "not reached"))),
    );
  }
  if (replicas) parts.push(el("h3", {}, `Replicas: ${replicas.ready} of ${replicas.desired} ready`));
  const rank = (answer) => (answer.waitsFor ? 0 : answer.placed ? 1 : 2);
  const head = ["Member", "State", ...(rollout ? ["Revision"] : []), ...(replicas ? ["Replicas"] : []), "Why", "Held up by"];
  parts.push(el("table", {}, rows(head, why.members.toSorted((a, b) => rank(a) - rank(b)).map((answer) => {
    const { revision, replicas: share } = row(answer.member);
    return [
      answer.member, answer.state ? state(answer.state) : answer.placed ? "placed" : "not placed",
      ...(rollout ? [revision] : []), ...(replicas ? [share && `${share.ready} of ${share.desired}`] : []),
      [el("code", {}, answer.field), `: ${answer.because.replace(`${answer.field} `, "")}`], answer.waitsFor,
    ];
  }))));
  return parts;
}

async function showParent() {
  const hash = location.hash;
  const query = new URLSearchParams(hash.slice(1));
  if (!query.get("name")) return $("dialog").close();
  const answer = await fetch(`api/parent?${query}`, { signal: AbortSignal.timeout(30000) });
  const parts = answer.ok ? describe(await answer.json()) : [el("p", {}, await answer.text())];
  if (hash !== location.hash) return;
  $("title").textContent = nameOf(Object.fromEntries(query));
  $("detail").replaceChildren(...parts);
  if (!$("dialog").open) $("dialog").showModal();
}

function say(problem) {
  if ($("problem").textContent !== (problem ?? "")) $("problem").textContent = problem ?? "";
  $("problem").hidden = !problem;
}

async function refresh() {
  try {
    const answer = await fetch("api/fleet", { headers: { "If-None-Match": version }, signal: AbortSignal.timeout(30000) });
    if (answer.status !== 304) {
      fleet = await answer.json();
      version = answer.headers.get("ETag");
      render();
      await showParent();
    }
    say(fleet.problem);
  } catch {
    say("hanse ui does not answer. What you see is what it last said.");
  }
  setTimeout(refresh, 1000);
}

function turnTo(number) {
  page = number;
  render();
}

$("legend").append(...Object.values(states).map(([name]) => state(name)));
$("filter").addEventListener("input", () => turnTo(0));
$("previous").addEventListener("click", () => turnTo(page - 1));
$("next").addEventListener("click", () => turnTo(page + 1));
$("dialog").addEventListener("close", () => {
  focusParent(location.hash);
  history.replaceState(null, "", location.pathname);
});
addEventListener("hashchange", showParent);
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== $("filter") && !$("dialog").open) {
    event.preventDefault();
    $("filter").focus();
  }
});
refresh();
