// The page's state: what the server last said, the filter, the page of parents, and the open parent, which is in the address.

import { $, el, nameOf, stateBadge, states } from "./dom.js";
import { describe } from "./detail.js";
import { narrow, showControllers, showGrid, showMembers, showSummary } from "./overview.js";

const pageSize = 100;
const pauseMillis = 1000;
const patienceMillis = 30000;

let fleet = { members: [], controllers: [], parents: [] };
let version = "";
let page = 0;

const ask = (path, headers) => fetch(path, { headers, signal: AbortSignal.timeout(patienceMillis) });

function focusParent(hash) {
  [...$("grid").querySelectorAll("a")].find((link) => link.hash === hash)?.focus({ preventScroll: true });
}

function showRange(first, shown, matching) {
  const none = fleet.parents.length ? "No parent matches the filter." : "There is no parent yet.";
  $("range").textContent = shown ? `${first + 1} to ${first + shown} of ${matching}` : none;
  $("pager").hidden = matching <= pageSize;
  // A button that is really disabled would lose the keyboard's focus.
  $("previous").ariaDisabled = String(first === 0);
  $("next").ariaDisabled = String(first + shown >= matching);
}

function render() {
  const { members, controllers, parents } = narrow(fleet, $("filter").value);
  page = Math.max(0, Math.min(page, Math.ceil(parents.length / pageSize) - 1));
  const first = page * pageSize;
  const shown = parents.slice(first, first + pageSize);
  const focused = document.activeElement.closest("#grid a")?.hash;
  showSummary(fleet);
  showMembers(members);
  showControllers(controllers);
  showGrid(shown, members);
  showRange(first, shown.length, parents.length);
  focusParent(focused);
}

function turnTo(number) {
  page = number;
  render();
}

async function showParent() {
  const hash = location.hash;
  const query = new URLSearchParams(hash.slice(1));
  if (!query.get("name")) {
    $("dialog").close();
    return;
  }
  const answer = await ask(`api/parent?${query}`);
  const parts = answer.ok ? describe(await answer.json()) : [el("p", {}, await answer.text())];
  if (hash !== location.hash) return; // the user has moved on
  $("title").textContent = nameOf(Object.fromEntries(query));
  $("detail").replaceChildren(...parts);
  if (!$("dialog").open) $("dialog").showModal();
}

function showProblem(problem = "") {
  // A screen reader announces each write.
  if ($("problem").textContent !== problem) $("problem").textContent = problem;
  $("problem").hidden = !problem;
}

async function refresh() {
  try {
    const answer = await ask("api/fleet", { "If-None-Match": version });
    if (answer.status !== 304) {
      fleet = await answer.json();
      version = answer.headers.get("ETag");
      render();
      showProblem(fleet.problem); // the dialog may have to wait for a host that is lost
      await showParent();
    }
    showProblem(fleet.problem);
  } catch {
    showProblem("hanse ui does not answer. What you see is what it last said.");
  }
  setTimeout(refresh, pauseMillis);
}

$("legend").append(...Object.values(states).map((state) => stateBadge(state.name)));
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
    $("filter").select();
  }
});
refresh();
