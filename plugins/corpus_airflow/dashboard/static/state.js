// What a recipe's DAG and its picture say, in words: its state, and the notices above the grid.

import { callAirflow } from "./airflow.js";
import { chunksIn, countOf, number } from "./notation.js";

export const MOST_NOTES = 3;
const MOST_TASKS = 10;
let known = {}; // the runs that were last asked about, and their errors

// Whether the DAG's last run failed. That no longer counts once a newer plan is made, as by the command line.
export function hasFailed({ dag, picture }) {
  return dag?.last_run?.state === "failed" && !(picture?.planned > dag.last_run.ended);
}

// The recipe's state, as the class of its cell and a word.
export function stateOf({ dag, picture }) {
  if (dag?.broken) return ["failed", "Broken"];
  if (!picture) return ["missing", "Loading"];
  if (picture.error) return ["failed", "Unreadable"];
  if (dag?.is_live && dag.paused && !picture.busy) return ["stale", "Paused"];
  if (hasFailed({ dag, picture })) return ["failed", "Failed"];
  if (picture.waiting_runs && !picture.busy) return ["stale", "Waiting"];
  // The store looks busy for a while after a run. If the plan was a DAG run's, Airflow knows that it has ended.
  const isOver = dag?.last_run?.ended > picture.planned;
  if (dag?.is_live || (picture.busy && !picture.failed && !isOver)) return ["running", "Running"];
  if (picture.failed) return ["failed", "Failed"];
  if (picture.is_published && picture.warning_count) return ["stale", "Published with warnings"];
  if (picture.is_published) return ["done", "Published"];
  return picture.plan ? ["stale", "Unfinished"] : ["missing", "Not run yet"];
}

// The user may lack the right to read tasks, and a task may have left no error. Neither is a fault.
function unlessRefused(error) {
  if (error.status === 403 || error.status === 404) return {};
  throw error;
}

// The run whose params were refused, unless a newer plan has been made since.
function refusedRun({ dag, picture }) {
  const run = dag?.refused_run;
  return run && !(picture?.planned > run.ended) ? run : null;
}

// The errors of the last run if it failed, and of a later run that was refused.
export async function errorsOf(recipe) {
  const { name, dag } = recipe;
  const failed = hasFailed(recipe) && !dag.broken ? dag.last_run : null;
  const refused = refusedRun(recipe);
  const key = JSON.stringify([name, failed, refused]);
  if (known.key !== key) known = { key, errors: { failed: await errorsOfRun(name, failed), refused: await errorsOfRun(name, refused) } };
  return known.errors;
}

// The failed tasks of a run, each with the sentence that it left in XCom.
async function errorsOfRun(name, run) {
  if (!run) return [];
  const path = ["dags", name, "dagRuns", run.id, "taskInstances"];
  const failed = await callAirflow("GET", path, undefined, { state: "failed", limit: MOST_TASKS }).catch(unlessRefused);
  return Promise.all(
    (failed.task_instances ?? []).map(async ({ task_id: task, map_index, rendered_map_index: label }) => {
      const entry = callAirflow("GET", [...path, task, "xcomEntries", "error"], undefined, { map_index });
      return { task: map_index < 0 ? task : `${task} (${label})`, message: (await entry.catch(unlessRefused)).value };
    }),
  );
}

export function noticeOfUnit({ stage, chunk, label, state, message }) {
  const what = state === "failed" ? "failed" : "will be tried again";
  const title = chunk === null ? `${stage} of ${label} ${what}.` : `Chunk ${chunk}, ${label}, ${what} in ${stage}.`;
  return [state === "failed" ? "bad" : "", title, message.replace(`${stage} ${label}: `, "")];
}

// The notices above the grid. Each is a tone, a title and a text.
export function noticesOf({ dag, picture }, { failed: errors, refused }) {
  const found = [];
  if (refusedRun({ dag, picture })) {
    found.push(["", "A run was refused for its settings, and changed nothing.", refused[0]?.message ?? "The log of its task plan says why."]);
  }
  if (dag?.broken) found.push(["bad", "This recipe cannot be read. Fix its file.", dag.description]);
  if (picture?.error) found.push(["bad", "The store cannot be read.", picture.error]);
  const troubled = (picture?.notes ?? []).filter(({ state }) => state !== "running");
  if (hasFailed({ dag, picture }) && !dag.broken) {
    const isTold = (text) => troubled.some(({ message }) => message && text?.includes(message.split("\n")[0]));
    for (const { task, message } of errors.filter(({ message }) => !isTold(message)).slice(0, MOST_NOTES)) {
      found.push(["bad", `The last run failed in ${task}.`, message ?? "Its log says why, under Last run."]);
    }
    if (!errors.length && !picture?.failed) found.push(["bad", "The last run failed.", "Its logs say why, under Last run."]);
  }
  if (!picture?.plan) return found;
  found.push(...troubled.slice(0, MOST_NOTES).map(noticeOfUnit));
  if (picture.failed > MOST_NOTES) {
    found.push(["bad", `${number(picture.failed)} have failed in all. Select a chunk to read why it did.`]);
  }
  if (picture.warning_count) {
    const more = picture.warning_count - picture.warnings.length;
    const messages = picture.warnings.map(({ message }) => message);
    if (more) messages.push(`And ${number(more)} more.`);
    found.push(["", `${countOf(picture.warning_count, "warning")}.`, messages.join("\n")]);
  }
  for (const jobs of picture.slurm_jobs) found.push(["", `Slurm jobs: ${jobs}.`]);
  const chunks = chunksIn(picture.missing);
  if (picture.missing && picture.waiting_runs) {
    found.push(["", `${countOf(picture.waiting_runs, "run")} ${picture.waiting_runs === 1 ? "waits" : "wait"} for ${chunks}.`]);
  } else if (picture.missing && stateOf({ dag, picture })[0] !== "running") {
    found.push(["", `Still to build, before a release can be published: ${chunks}.`]);
  }
  return found;
}
