import { setToken } from "./api.js";
import * as camera from "./camera.js";
import { getElement } from "./dom.js";
import { loadPeople } from "./people.js";
import { clearResult } from "./results.js";
import { TASKS, resetEnrollment } from "./tasks.js";

let currentTask;
let isAdmin = false;
let isBusy = false;

// aria-disabled, because a disabled button loses the keyboard focus.
function setRecordButton(label, isDisabled) {
  getElement("record").textContent = label;
  getElement("record").ariaDisabled = isDisabled;
  getElement("upload").ariaDisabled = isBusy;
}

async function runAction(action) {
  if (isBusy) return;
  isBusy = true;
  getElement("message").textContent = "";
  setRecordButton("Working…", true);
  try {
    await action();
  } catch (error) {
    getElement("message").textContent = error.message;
    if (error.status === 401) showPanels(null);
  }
  isBusy = false;
  setRecordButton(getElement("steps").hidden ? "Record" : "Record the next", false);
}

function showPanels(name) {
  currentTask = TASKS[name];
  getElement("sign-in").hidden = Boolean(name);
  getElement("tabs").hidden = !name || !isAdmin;
  getElement("camera-panel").hidden = getElement("task").hidden = !currentTask;
  getElement("people").hidden = name !== "people";
  for (const tab of getElement("tabs").children) tab.ariaCurrent = tab.dataset.task === name;
  clearResult();
  resetEnrollment();
  if (!currentTask) return camera.stopCamera();
  getElement("title").textContent = currentTask.title;
  getElement("help").textContent = currentTask.help;
  getElement("name-field").hidden = getElement("name").disabled = name === "identify";
  getElement("upload").hidden = !isAdmin;
  getElement("file").multiple = name === "enroll";
  getElement("file").accept = name === "enroll" ? "video/*,audio/*,image/*" : "video/*,audio/*";
}

async function signIn() {
  try {
    const people = await loadPeople(runAction);
    isAdmin = true;
    showPanels(people.length ? "verify" : "enroll");
  } catch (error) {
    if (error.status !== 403) throw error;
    isAdmin = false;
    showPanels("verify");
  }
}

async function recordClip(prompt, maxSeconds) {
  setRecordButton("Stop", false);
  const clip = await camera.recordClip(prompt, maxSeconds);
  setRecordButton("Working…", true);
  return clip;
}

getElement("tabs").onclick = ({ target }) =>
  target.dataset.task &&
  runAction(async () => {
    showPanels(target.dataset.task);
    await loadPeople(runAction);
  });
getElement("camera-on").onclick = camera.startCamera;
getElement("name").oninput = () => isBusy || resetEnrollment();
getElement("task").onsubmit = (event) => {
  event.preventDefault();
  if (camera.isRecording()) return camera.stopRecording();
  runAction(async () => {
    clearResult();
    if (!(await camera.startCamera())) throw new Error(getElement("camera-message").textContent);
    await currentTask.handleRecord(getElement("name").value, recordClip, isAdmin);
  });
};
getElement("upload").onclick = () => !isBusy && getElement("task").reportValidity() && getElement("file").click();
getElement("file").onchange = () => {
  const clips = [...getElement("file").files];
  getElement("file").value = "";
  clearResult();
  if (clips.length) runAction(() => currentTask.handleUpload(getElement("name").value, clips));
};
getElement("sign-in").onsubmit = (event) => {
  event.preventDefault();
  setToken(getElement("token").value);
  getElement("token").value = "";
  runAction(signIn);
};

addEventListener("hashchange", () => location.reload());
if (location.hash.startsWith("#token=")) {
  setToken(decodeURIComponent(location.hash.slice("#token=".length)));
  history.replaceState(null, "", location.pathname);
}
if (sessionStorage.getItem("token")) runAction(signIn);
else showPanels(null);
