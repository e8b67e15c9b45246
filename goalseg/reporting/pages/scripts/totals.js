// The page's data, what the reader has chosen, and the totals under that choice.

const data = JSON.parse(byId("data").textContent);
const goalsById = new Map(data.goals.map((goal) => [goal.id, goal]));
const filter = { search: "", user: "", source: "", kind: "" };

const faultKinds = new Set(data.findings.filter((finding) => finding.fault).map((finding) => finding.kind));

function passes(user, group) {
  const { sources, kinds } = data.groups[group];
  return (
    (filter.user === "" || user === Number(filter.user)) &&
    (filter.source === "" || sources.includes(Number(filter.source))) &&
    (filter.kind === "" || kinds.includes(filter.kind))
  );
}

const mentions = (...texts) => texts.some((text) => text?.toLowerCase().includes(filter.search));

// A task is found by its name or id, or by the SQL of a goal that the page holds.
function foundTasks() {
  const found = data.tasks.map((name, task) => mentions(name) || data.taskIds[task] === filter.search);
  const texts = data.texts.map((text) => mentions(text));
  for (const goal of data.goals) found[goal.task] ||= mentions(goal.name) || goal.runs.some((run) => texts[run.sql]);
  return found;
}

function totalsNow() {
  const found = foundTasks();
  const fresh = (id) => ({ id, goals: 0, queries: 0, ms: 0, cost: 0, users: new Map(), kinds: new Set(), trend: Array(data.slices).fill(0) });
  const [tasks, users, all] = [new Map(), new Map(), fresh()];
  const entry = (map, id) => map.get(id) ?? map.set(id, fresh(id)).get(id);
  for (const [task, user, group, slice, goals, queries, ms, cost = 0] of data.cells) {
    if (!found[task] || !passes(user, group)) continue;
    for (const total of [entry(tasks, task), entry(users, user), all]) {
      total.goals += goals;
      total.queries += queries;
      total.ms += ms;
      total.cost += cost;
      total.trend[slice] += goals;
      total.users.set(user, goals + (total.users.get(user) ?? 0));
      data.groups[group].kinds.forEach((kind) => total.kinds.add(kind));
    }
  }
  const goals = data.goals.filter((goal) => found[goal.task] && passes(goal.user, goal.group));
  return { tasks: [...tasks.values()], users: [...users.values()], all, goals };
}

function usersInWords(users) {
  const first = data.users[[...users.keys()][0]];
  return users.size > 1 ? count(users.size, "user") : first.replace(/^\d+$/, "user $&");
}

const kindTags = (kinds) => [...kinds].map((kind) => make(faultKinds.has(kind) ? "span.tag.fault" : "span.tag", {}, data.kinds[kind].title));
const goalLink = (id, ...text) => make("a", { href: `#goal-${id}` }, text);
