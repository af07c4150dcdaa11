// From a dropped file or the microphone to the server, and from its answer to the view.

import { record } from "./microphone.js";
import { $, View } from "./view.js";

const audio = $("audio");
let token, view, upload, recording, lastFile;

function say(message, fault = false) {
  $("status").textContent = message;
  $("status").classList.toggle("fault", fault);
}

function report(error) {
  if (error.name !== "AbortError") say(error.message, true);
}

async function ask(path, options) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { headers, ...options });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  const reason = `Error: ${detail ?? `the server answered ${response.status}`}`;
  throw Object.assign(new Error(reason), { status: response.status });
}

async function start() {
  const model = await ask("model").catch((error) => {
    if (error.status !== 401) throw error;
  });
  $("login").hidden = Boolean(model);
  say(model || !token ? "" : "That is not the token.", true);
  if (!model) return;
  view = new View(model);
  $("input").hidden = false;
  $("synthetic").hidden = !model.synthetic;
  $("labels").textContent = [...model.labels, ...Object.keys(model.ratings)].join(" · ");
  $("limits").textContent = `Up to ${model.limits.seconds} seconds and ${model.limits.megabytes} MB`;
}

function clear() {
  upload?.abort();
  audio.pause();
  URL.revokeObjectURL(audio.src);
  $("result").hidden = true;
}

async function label(file) {
  if (!file || !view || recording) return;
  clear();
  lastFile = file;
  upload = new AbortController();
  say(`Listening to ${file.name}…`);
  const body = new FormData();
  body.append("file", file);
  const path = `timeline?explain=true&per_channel=${$("per-channel").checked}`;
  const timeline = await ask(path, { method: "POST", body, signal: upload.signal });
  const silence = timeline.stretches.length ? "" : "No speech was found. ";
  const damage = timeline.warning ? `Warning: ${timeline.warning}.` : "";
  say(`${silence}${damage}`.trim(), Boolean(damage));
  audio.src = URL.createObjectURL(file);
  $("play").disabled = false;
  $("play").textContent = "Play";
  $("seek").max = timeline.seconds;
  view.show(file.name, timeline, timeline.stretches[0], pick);
  follow(0);
}

function pick(stretch) {
  view.choose(stretch);
  follow((audio.currentTime = stretch.start));
  if (!audio.error) audio.play().catch(report);
}

// Keep the chosen stretch while it lasts, as two channels may speak at once.
function follow(time) {
  const holds = (stretch) => stretch && stretch.start <= time && time < stretch.end;
  const spoken = view.timeline.stretches.find(holds);
  if (spoken && !holds(view.chosen)) view.choose(spoken);
  $("seek").value = time;
  view.moveTo(time);
}

function followPlayback() {
  if (audio.paused) return;
  follow(audio.currentTime);
  requestAnimationFrame(followPlayback);
}

function setRecording(controller) {
  recording = controller;
  document.body.classList.toggle("recording", Boolean(recording));
  $("record").textContent = recording ? "Stop" : "Use the microphone";
  $("choose").disabled = Boolean(recording);
}

async function listen() {
  clear();
  setRecording(new AbortController());
  say("Speak, and press Stop when you are done.");
  const onUpdate = (timeline, spoken) => {
    view.show("Listening…", timeline, spoken);
    view.moveTo(timeline.seconds);
  };
  const options = { token, limits: view.model.limits, signal: recording.signal, onUpdate };
  const { file, fault } = await record(options).finally(() => setRecording());
  await label(file);
  if (fault || !file) say(fault ?? "Nothing was recorded.", true);
}

$("login").onsubmit = (event) => {
  event.preventDefault();
  token = $("token").value;
  start().catch(report);
};
$("choose").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  label(target.files[0]).catch(report);
  target.value = "";
};
$("per-channel").onchange = () => label(lastFile).catch(report);
$("record").onclick = () => (recording ? recording.abort() : listen().catch(report));
$("play").onclick = () => (audio.paused ? audio.play().catch(report) : audio.pause());
$("seek").oninput = ({ target }) => follow((audio.currentTime = target.valueAsNumber));

audio.onplay = audio.onpause = () => {
  $("play").textContent = audio.paused ? "Play" : "Pause";
  followPlayback();
};
audio.onerror = () => {
  $("play").disabled = true;
  say("This browser cannot play the file, but its timeline is here.");
};

for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") label(event.dataTransfer.files[0]).catch(report);
  });
}

start().catch(report);
