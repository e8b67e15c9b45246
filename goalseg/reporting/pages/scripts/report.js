// The filters, the address of the chosen goal, and the first drawing.

let totals;
let chosen = data.goals[0];

function choose(goal) {
  const wasInTimeline = document.activeElement.matches(".stretch");
  chosen = goal;
  showUsers(totals, chosen);
  showTimeline(totals, chosen);
  showGoal(chosen, totals);
  if (wasInTimeline) document.querySelector(".stretch[aria-current]")?.focus({ preventScroll: true });
}

function refresh() {
  for (const name in filter) filter[name] = byId(name).value;
  filter.search = filter.search.trim().toLowerCase();
  totals = totalsNow();
  const active = Object.keys(filter).filter((name) => filter[name] !== "");
  const choices = active.map((name) => byId(name).selectedOptions?.[0].textContent ?? `“${filter.search}”`);
  byId("clear").hidden = !active.length;
  byId("filtered").textContent = active.length
    ? `${choices.join(", ")}: ${count(totals.all.goals, "goal")}, ${count(totals.all.queries, "query")}`
    : "";
  showTasks(totals);
  showFindings();
  choose(totals.goals.includes(chosen) ? chosen : totals.goals[0]);
}

function follow(address) {
  const goal = goalsById.get(Number(address.match(/^#goal-(\d+)$/)?.[1]));
  if (goal) choose(goal);
  byId(goal ? "timeline" : address.slice(1))?.scrollIntoView();
  if (goal) byId("goal").focus({ preventScroll: true });
}

function offer(id, all, options) {
  const sorted = options.toSorted((a, b) => a[1].localeCompare(b[1], "en", { numeric: true }));
  byId(id).hidden = options.length < (id === "kind" ? 1 : 2);
  fill(byId(id), [["", all], ...sorted].map(([value, text]) => make("option", { value }, text)));
}

offer("user", "All users", [...data.users.entries()]);
offer("source", "All sources", [...data.sources.entries()]);
offer("kind", "All findings", [...new Set(data.groups.flatMap((group) => group.kinds))].map((kind) => [kind, data.kinds[kind].title]));
byId("filters").addEventListener("input", refresh);
byId("clear").addEventListener("click", () => {
  for (const name in filter) byId(name).value = "";
  refresh();
});
// In a notebook's frame, a link left to itself would load the notebook's own address.
document.addEventListener("click", (event) => {
  const address = event.target.closest("a")?.getAttribute("href");
  if (!address) return;
  event.preventDefault();
  location.hash = address;
  follow(address);
});
addEventListener("hashchange", () => location.hash.startsWith("#goal-") && follow(location.hash));
refresh();
if (location.hash) follow(location.hash);
