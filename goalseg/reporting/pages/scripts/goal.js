// One goal: its queries with their labels, confidence and reasons; its plan; and the one query that does its job.

const STEP_VERBS = {
  single: "Read", union: "Read in pieces:", loop: "Loop over", traversal: "Walk through", pages: "Page through",
  replaced: "An attempt, later replaced, on", write: "Write to", unreadable: "Another statement on",
};
// The tables and the filter say more than a long select list does.
const LONG_SELECT_LIST = /^(SELECT [^,]{1,50},).{50,}?( FROM )/is;
const OTHER_EXAMPLES = 12;

function showGoal(goal, totals) {
  if (!goal) return fill(byId("goal"), make("p.quiet", {}, "No goal whose queries this report holds fits the filters."));
  const others = totals.goals.filter((other) => other.name === goal.name && other !== goal).slice(0, OTHER_EXAMPLES);
  const manySources = new Set(goal.runs.map((run) => run.source)).size > 1;
  const head = make("tr", {}, make("th", {}, "Label"), make("th", {}, "Query (choose one for its whole text and the reasons for its label)"),
    data.hasDurations && make("th.number", {}, "Time"), make("th.number", { title: "How sure the model is of the label" }, "Confidence"));
  fill(byId("goal"),
    make("h3", {}, `Goal ${goal.id}: ${goal.name} `, kindTags(data.groups[goal.group].kinds)),
    make("p.quiet", {}, dotted(goal.userName, goal.time && moment(goal.time), count(goal.queries, "query"), goal.ms !== null && duration(goal.ms))),
    make("table", {}, make("thead", {}, head), make("tbody", {}, goal.runs.map((run) => runRow(run, manySources)))),
    goal.unlisted > 0 && make("p.note", {}, `Not listed: ${count(goal.unlisted, "later query")}.`),
    make("div.pair", {}, planOf(goal), oneQuery(goal)),
    others.length > 0 && make("p.note.others", {}, "More goals of this task:", others.map((other) => goalLink(other.id, other.id))));
}

function runRow(run, withSource) {
  const label = data.labels[run.label];
  const sql = data.texts[run.sql] || "(empty)";
  const brief = sql.replace(LONG_SELECT_LIST, "$1 …$2");
  const reasons = data.texts[run.reasons].replace("its lane", "its user or connection").split("; ");
  const query = make("details", {},
    make("summary", {},
      run.failed && make("span.tag.fault", {}, "failed"),
      withSource && make("span.tag", {}, data.texts[run.source]),
      make("code.brief", {}, highlighted(brief.slice(0, 600))),
      make("code.whole", {}, highlighted(sql))),
    make("div.note.reasons", {}, `What weighed most for the label ${label}:`, make("ul", {}, reasons.map((reason) => make("li", {}, reason)))),
    run.error && make("pre", {}, `Error: ${run.error}`),
    run.answer && make("pre", {}, `Rows: ${run.answer}`));
  return make("tr", {},
    make("td", {}, roleMark(label), ` ${label}`, run.count > 1 && make("b", {}, ` ×${number(run.count)}`)),
    make("td.sql", {}, query),
    data.hasDurations && make("td.number", {}, run.ms !== undefined && duration(run.ms)),
    make("td.number", {}, percent(run.confidence)));
}

function planOf(goal) {
  const places = new Map(goal.steps.map((step, at) => [step.number, at + 1]));
  function link({ from, flow, key, evidence }) {
    const step = places.has(from) ? `step ${places.get(from)}` : "another step";
    return make("div.quiet", {}, flow ? `takes values from ${step}` : `joins ${step}`, key && `, on ${key}`, evidence === "rows" ? " (seen in rows)" : " (inferred)");
  }
  const item = (step) => make("li", {},
    step.tables ? [`${STEP_VERBS[step.role] ?? step.role} `, make("b", {}, step.tables)] : "A statement on no table",
    step.count > 1 && `, ${count(step.count, "query")}`, step.links.map(link));
  return make("div", {}, make("h4", {}, "Plan"),
    goal.steps.length ? make("ol.steps", {}, goal.steps.map(item)) : make("p.note", {}, "It has no step that reads or writes data."),
    goal.unlistedSteps > 0 && make("p.note", {}, `Not listed: ${count(goal.unlistedSteps, "later step")}.`));
}

function oneQuery(goal) {
  if (goal.queries === 1) return null;
  if (goal.sql === null) return make("div", {}, make("h4", {}, "As one query"), make("p.note", {}, `There is none: ${goal.reason}.`));
  return copyable(goal.evidence === "rows" ? "As one query" : "As one query (inferred: check it before use)", data.texts[goal.sql]);
}
