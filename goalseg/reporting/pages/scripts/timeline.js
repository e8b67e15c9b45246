// Each user's activity, and the timeline of the chosen goal's user: sources are rows, and labels are marks.

const ROLES = { Initial: "starts a goal", Subgoal: "a further step", Union: "a piece of one answer", Recursion: "a turn of a loop" };
const GOALS_AROUND = 40;
const MARKS_A_GOAL = 24;
const SOURCE_ROWS = 8;
const IS_ONE_DAY = data.span?.[0].slice(0, 10) === data.span?.[1].slice(0, 10);
let usersShown = 5;

const roleMark = (label, times = 1) => make(`span.role.${label}`, { title: label }, label[0], times > 1 && ` ×${number(times)}`);
const goalsOf = (user, totals) => totals.goals.filter((goal) => goal.user === user).sort((a, b) => a.turn - b.turn);

function showUsers(totals, chosen) {
  const users = totals.users.toSorted((a, b) => b.queries - a.queries || a.id - b.id);
  function row(user) {
    const [first, name] = [goalsOf(user.id, totals)[0], data.users[user.id]];
    return make("tr", { "aria-current": user.id === chosen?.user },
      make("td", {}, first ? make("button.link", { click: () => choose(first) }, name) : name),
      make("td.number", {}, number(user.goals)),
      make("td.number", {}, number(user.queries)),
      make("td.trend", {}, sparkline(user.trend)));
  }
  const ends = data.span?.map(moment) ?? ["start of the log", "end"];
  const head = make("tr", {}, make("th", {}, "User"), make("th.number", {}, "Goals"), make("th.number", {}, "Queries"),
    make("th.trend", {}, make("div.ends", {}, ends.map((end) => make("span", {}, end)))));
  const listed = users.filter((user, rank) => rank < usersShown || user.id === chosen?.user);
  fill(byId("user-list"), users.length > 0 && [
    make("table", {}, make("thead", {}, head), make("tbody", {}, listed.map(row))),
    more(usersShown, users.length, (shown) => (usersShown = shown) && showUsers(totals, chosen)),
  ]);
}

function showTimeline(totals, chosen) {
  if (!chosen) return fill(byId("timeline"));
  const own = totals.goals.includes(chosen) ? goalsOf(chosen.user, totals) : [chosen];
  const place = own.indexOf(chosen);
  const goals = own.slice(Math.max(place - GOALS_AROUND, 0), place + GOALS_AROUND);
  const sourcesOf = (some) => [...new Set(some.flatMap((goal) => goal.runs.map((run) => run.source)))];
  const named = sourcesOf([chosen, ...goals]).slice(0, SOURCE_ROWS);
  const sources = sourcesOf(goals).filter((source) => named.includes(source));
  const rows = [...sources.map((source) => data.texts[source]), ...(sourcesOf(goals).length > SOURCE_ROWS ? ["(others)"] : [])];
  const lanes = make("div.lanes", {},
    make("div.sources", {}, rows.map((name) => make("div", { title: name }, name))),
    goals.map((goal, at) => {
      const skipped = at && goal.turn - goals[at - 1].turn - 1;
      return [skipped > 0 && make("span.skipped", {}, `${number(skipped)} not shown`), stretch(goal, sources, goal === chosen)];
    }));
  const before = byId("timeline").querySelector(".lanes")?.scrollLeft ?? 0;
  fill(byId("timeline"),
    make("h3", {}, `Timeline of ${data.users[chosen.user]}`),
    make("div.key", {}, Object.entries(ROLES).map(([label, meaning]) => make("span", {}, roleMark(label), `${label}: ${meaning}`))),
    lanes);
  const { offsetLeft: left, offsetWidth: width } = lanes.querySelector("[aria-current]");
  const labels = lanes.firstChild.offsetWidth;
  const isInView = left >= before + labels && left + width <= before + lanes.clientWidth;
  lanes.scrollLeft = isInView ? before : left - labels - Math.max((lanes.clientWidth - labels - width) / 2, 0);
}

function stretch(goal, sources, isChosen) {
  const marks = goal.runs.slice(0, MARKS_A_GOAL).map((run, at) => {
    const mark = roleMark(data.labels[run.label], run.count);
    mark.style.gridArea = `${sources.indexOf(run.source) + 1 || sources.length + 1} / ${at + 1}`;
    return mark;
  });
  return make("button.stretch", { click: () => choose(goal), "aria-current": isChosen, title: goal.name },
    make("b", {}, goal.name),
    make("span.quiet", {}, goal.time ? moment(goal.time).slice(IS_ONE_DAY ? 11 : 0) : `goal ${goal.id}`),
    make("span.marks", {}, marks, goal.runs.length > MARKS_A_GOAL && laterMark()));
}

function laterMark() {
  const mark = make("span", {}, "…");
  mark.style.gridArea = `1 / ${MARKS_A_GOAL + 1}`;
  return mark;
}
