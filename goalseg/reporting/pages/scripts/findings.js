// Findings, by what there is to save.

const findingsShown = { faults: 5, others: 3 };

function findingsNow() {
  const totals = data.findings.map((finding) => ({ ...finding, goals: 0, trips: 0, ms: 0, saved: 0, database: 0, waiting: 0, users: new Map() }));
  for (const [finding, user, group, goals, trips, ms, saved, database, waiting] of data.findingCells) {
    if (!passes(user, group)) continue;
    const total = totals[finding];
    total.goals += goals;
    total.trips += trips;
    total.ms += ms;
    total.saved += saved;
    total.database += database;
    total.waiting += waiting;
    total.users.set(user, true);
  }
  const isFound = (finding) => mentions(
    data.kinds[finding.kind].title, finding.parent, finding.child, finding.key, goalsById.get(finding.goal)?.name,
    ...finding.sent.map(([sql]) => data.texts[sql]));
  return totals
    .filter((finding) => finding.goals && ["", finding.kind].includes(filter.kind) && isFound(finding))
    .sort((a, b) => a.minor - b.minor || b.saved - a.saved || b.ms - a.ms || b.goals - a.goals);
}

function showFindings() {
  const all = findingsNow();
  const [faults, others] = [true, false].map((fault) => all.filter((finding) => finding.fault === fault));
  const list = (findings, name) => [
    findings.slice(0, findingsShown[name]).map(findingCard),
    more(findingsShown[name], findings.length, (shown) => Object.assign(findingsShown, { [name]: shown }) && showFindings()),
  ];
  const why = faultKinds.size ? "Nothing to fix fits the filters." : "Nothing to fix: no goal has a fault.";
  fill(byId("finding-list"),
    faults.length ? list(faults, "faults") : empty(why),
    others.length > 0 && [make("h3", {}, "Probably on purpose"), make("p.about", {}, "These look like waste, but seldom are."), list(others, "others")]);
}

function findingCard(finding, rank) {
  const { title, words } = data.kinds[finding.kind];
  const tables = [finding.parent, finding.child].filter(Boolean).join(" → ");
  const queries = count(finding.trips, "query");
  const saving = { time: duration(finding.saved), "round trips": queries }[data.measure] ?? `${amount(finding.saved)} ${data.measure}`;
  const parts = dotted(
    finding.trips > 0 && saving !== queries && queries,
    finding.database > 0 && `${duration(finding.database)} in the database`,
    finding.waiting > 0 && `${duration(finding.waiting)} of waiting`);
  const figures = finding.fault
    ? [`saves up to ${saving}`, parts]
    : [data.hasDurations && `takes ${duration(finding.ms)}`];
  const summary = make("summary", {},
    make(finding.fault ? "span.rank" : "span", {}, finding.fault && rank + 1),
    make("span", {}, make("b", {}, title), tables && `: ${tables}`,
      make("div.quiet", {}, dotted(finding.minor && "minor", `in ${count(finding.goals, "goal")}`, usersInWords(finding.users)))),
    make("span.number", {}, make("b", {}, figures[0]), make("div.quiet", {}, figures[1])));
  const evidence = [
    finding.key && `The key is ${finding.key}.`,
    finding.nested && "It runs inside another loop.",
    finding.across_sources && "It spans several sources.",
    finding.fault && (finding.evidence === "rows" ? "The logged answers confirm it." : "This is inferred from SQL and timing, so check it before use."),
  ];
  const sent = finding.sent.map(([sql, times], at) => [
    make("h4", {}, `${at ? "and" : "One goal sent this"} ${times === 1 ? "once" : count(times, "time")}`),
    make("pre", {}, highlighted(data.texts[sql])),
  ]);
  return make("details.finding.card", { open: finding.fault && rank < 2 && "" }, summary,
    make("div", {},
      make("p", {}, words),
      finding.hint !== "" && make("p", {}, finding.hint.split("`").map((part, at) => at % 2 ? make("code", {}, part) : part)),
      make("div.pair", {}, make("div", {}, sent, finding.unlisted > 0 && make("h4", {}, `and ${count(finding.unlisted, "other query")}`)), finding.sql !== null && copyable("Send this instead", data.texts[finding.sql])),
      make("p.note", {}, evidence.filter(Boolean).join(" "), " ",
        goalsById.has(finding.goal) ? goalLink(finding.goal, `Open goal ${finding.goal}`) : `See goal ${finding.goal}.`)));
}
