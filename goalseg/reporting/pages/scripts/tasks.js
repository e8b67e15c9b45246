// The ranking of tasks.

const COST = data.costColumn ? "cost" : data.hasDurations ? "ms" : "queries";
const ranking = { by: COST, descending: true, shown: 10 };
const TASK_KEYS = {
  name: (task) => data.tasks[task.id],
  ms: (task) => task.ms,
  cost: (task) => task.cost,
  goals: (task) => task.goals,
  queries: (task) => task.queries,
  each: (task) => task.queries / task.goals,
  users: (task) => task.users.size,
};

const isRest = (task) => data.hasOtherTasks && task.id === data.tasks.length - 1;

function showTasks(totals) {
  if (!totals.tasks.length) return fill(byId("task-list"), empty("No goal fits the filters."));
  const change = (changes) => Object.assign(ranking, changes) && showTasks(totals);
  function heading(selector, title, by) {
    const sorted = by === ranking.by;
    const click = () => change({ by, descending: sorted ? !ranking.descending : by !== "name" });
    const order = sorted && (ranking.descending ? "descending" : "ascending");
    return make(selector, { "aria-sort": order }, make("button.link", { click }, title));
  }
  const key = TASK_KEYS[ranking.by];
  const compare = (a, b) => ((key(a) > key(b)) - (key(a) < key(b))) * (ranking.descending ? -1 : 1);
  const tasks = totals.tasks.filter((task) => !isRest(task)).sort((a, b) => compare(a, b) || a.id - b.id);
  const head = make("tr", {},
    heading("th", "Task", "name"),
    data.costColumn && heading("th.number", data.costColumn, "cost"),
    data.hasDurations ? heading("th.number", "Total time", "ms") : heading("th.number", "Queries", "queries"),
    make("th.share", {}, "Share"),
    heading("th.number", "Goals", "goals"),
    heading("th.number", "Queries a goal", "each"),
    heading("th", "Users", "users"),
    make("th.trend", { title: "Goals, from the start of the log to its end" }, "Trend"));
  const listed = [...tasks.slice(0, ranking.shown), ...(ranking.shown < tasks.length ? [] : totals.tasks.filter(isRest))];
  const top = Math.max(...listed.map((task) => task[COST])) || 1;
  const rows = listed.map((task) => taskRow(task, top, totals));
  fill(byId("task-list"),
    make("table", {}, make("thead", {}, head), make("tbody", {}, rows)),
    more(ranking.shown, tasks.length, (shown) => change({ shown })),
    data.hasOtherTasks && make("p.note", {}, `Only the ${number(data.tasks.length - 1)} costliest tasks are named. Shares count them all.`));
}

function taskRow(task, top, totals) {
  // The page's goals begin with the best examples. Under a filter, none of them may fit.
  const isOfTask = (goal) => goal.task === task.id && !isRest(task);
  const example = totals.goals.find(isOfTask) ?? data.goals.find(isOfTask);
  const [name, share] = [data.tasks[task.id], task[COST] / totals.all[COST] || 0];
  const users = [...task.users].sort((a, b) => b[1] - a[1]).slice(0, 20).map(([user]) => data.users[user]);
  const bar = make("rect", { width: (56 * task[COST]) / top, height: 8, rx: 2 });
  return make("tr", {},
    make("td", { title: data.taskIds[task.id] && `Task ${data.taskIds[task.id]}` }, example ? goalLink(example.id, name) : name, kindTags([...task.kinds].filter((kind) => faultKinds.has(kind)))),
    data.costColumn && make("td.number", {}, amount(task.cost)),
    make("td.number", {}, data.hasDurations ? duration(task.ms) : number(task.queries)),
    make("td.share", {}, make("svg", { width: 56, height: 8 }, bar), percent(share)),
    make("td.number", {}, number(task.goals)),
    make("td.number", {}, number(task.queries / task.goals)),
    make("td", { title: users.join(", ") }, make("div.users", {}, usersInWords(task.users))),
    make("td.trend", {}, sparkline(task.trend)));
}
