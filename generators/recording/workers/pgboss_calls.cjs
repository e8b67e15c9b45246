// Commands of a job queue on pg-boss, served as `programs.worker` expects.
const readline = require('node:readline')
const PgBoss = require('pg-boss')

const [connectionString, queue] = process.argv.slice(2)
// Maintenance and schedules would query from timers, outside any command. Idle connections must stay, to be identified.
const boss = new PgBoss({
  connectionString, application_name: queue, supervise: false, schedule: false, idleTimeoutMillis: 0
})

let seed = queue.length
const between = (low, high) => low + (seed = seed * 48271 % 2147483647) % (high - low + 1)
const payload = () => ({ account: between(1, 500) })
const sent = []
const recent = () => sent.at(-between(1, Math.min(sent.length, 10)))

async function send (options = {}) {
  sent.push(await boss.send(queue, payload(), options))
}

async function work (batchSize, handle) {
  for (const job of await boss.fetch(queue, { batchSize })) await handle(job)
}

const complete = job => boss.complete(queue, job.id, { ok: true })

const commands = {
  send: [14, send],
  send_delayed: [3, () => send({ startAfter: between(60, 600) })],
  send_each: [8, async () => { for (let left = between(2, 6); left; left--) await send({ priority: left }) }],
  send_at_once: [4, () => Promise.all([send(), send(), send()])],
  insert: [4, () => boss.insert(Array.from({ length: between(2, 8) }, () => ({ name: queue, data: payload() })))],
  work_one: [18, () => work(1, complete)],
  work_batch: [10, () => work(between(2, 6), complete)],
  work_and_chain: [6, () => work(1, async job => { await send(); await complete(job) })],
  work_and_fail: [4, () => work(1, job => boss.fail(queue, job.id, { reason: 'timeout' }))],
  inspect: [8, () => boss.getJobById(queue, recent(), { includeArchive: true })],
  cancel: [3, async () => { const id = recent(); await boss.getJobById(queue, id); await boss.cancel(queue, id) }],
  resume: [2, () => boss.resume(queue, recent())],
  publish: [5, () => boss.publish('signup', payload())],
  queue_size: [5, () => boss.getQueueSize(queue)],
  dashboard: [4, async () => { for (const { name } of await boss.getQueues()) await boss.getQueueSize(name) }]
}

async function serve () {
  await boss.start()
  await boss.createQueue(queue)
  await boss.subscribe('signup', queue)
  console.log(JSON.stringify(Object.fromEntries(Object.entries(commands).map(([kind, [weight]]) => [kind, weight]))))
  for await (const kind of readline.createInterface({ input: process.stdin })) {
    await commands[kind][1]()
    console.log(kind)
  }
}

serve()
