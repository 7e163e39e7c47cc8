// The event loop, its pool of threads for files, and a worker.
const { execFile } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const { promisify } = require('node:util');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');

function mix(seed) {
  return Array.from({ length: 5000 }, (_, i) => (seed = (seed * 31 + i) % 1000003)).reduce((a, b) => a + b);
}

async function main(stop, steps, pause) {
  const files = fs.promises;
  const worker = new Worker(__filename);
  const log = await files.open('log', 'a');
  const table = await files.open('table', 'w');
  await files.writeFile('state', '1');
  for (let step = 1; step <= steps && !fs.existsSync(stop); ++step) {
    let state = Number(await files.readFile('state', 'utf8'));
    worker.postMessage(state + 1);
    state = (mix(state) + (await once(worker, 'message'))[0]) % 1000003;
    if (step % 25 === 0) state = Number((await promisify(execFile)('expr', [`${state}`, '+', '1'])).stdout);
    await files.writeFile('state.new', `${state}`);
    await Promise.all([
      files.rename('state.new', 'state'),
      table.write(`${step}\n`.padStart(8), (state % 64) * 8),
      log.write(`${step} ${state}\n`),
    ]);
    console.log(`${step} ${state}`);
    if (pause > 0) await sleep(pause);
  }
  await Promise.all([log.close(), table.close(), worker.terminate()]);
}

if (isMainThread) {
  main(process.argv[2], Number(process.argv[3]), Number(process.argv[4]));
} else {
  parentPort.on('message', (seed) => parentPort.postMessage(mix(seed)));
}
