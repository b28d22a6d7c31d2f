// Each task's handlers for Record and Upload. `recordClip(prompt, maxSeconds)` resolves to a File.
import { postForm, sendRequest } from "./api.js";
import { getElement } from "./dom.js";
import { formatTotals } from "./people.js";
import { replayClip, showResult } from "./results.js";

const [ENROLLMENT_SECONDS, PROBE_SECONDS] = [7, 5];
const [REACTION_SECONDS, SECONDS_PER_DIGIT] = [2, 0.8];

let enrollmentPrompts = [];
let enrollmentClips = [];

export function resetEnrollment() {
  enrollmentPrompts = [];
  enrollmentClips = [];
  updateEnrollmentProgress();
}

function updateEnrollmentProgress() {
  const [recordedCount, promptCount] = [enrollmentClips.length, enrollmentPrompts.length];
  getElement("steps").hidden = !promptCount;
  Object.assign(getElement("steps-progress"), { max: promptCount || 1, value: recordedCount });
  getElement("steps-label").textContent = `${recordedCount} of ${promptCount} recorded`;
}

async function enrollPerson(name, fields) {
  const person = await postForm("people", { name, ...fields });
  showResult({ decision: "enrolled", name, reason: [`${formatTotals(person)}.`, ...person.notes].join(" ") });
}

async function submitProbe(path, clip, fields, isAdmin) {
  showResult(await postForm(path, { clip, ...fields }));
  if (isAdmin) replayClip(clip, await postForm("lips", { clip }));
}

export const TASKS = {
  enroll: {
    title: "Enroll",
    help: "Face the camera and read out the digits that appear, in English. It takes four short recordings.",
    async handleRecord(name, recordClip) {
      if (!enrollmentPrompts.length) enrollmentPrompts = await sendRequest("GET", "prompts");
      updateEnrollmentProgress();
      const clip = await recordClip(enrollmentPrompts[enrollmentClips.length], ENROLLMENT_SECONDS);
      const { missing, advice } = await postForm("lips", { clip });
      if (Object.keys(missing).length) throw new Error(`Please record that again: ${advice}.`);
      enrollmentClips.push(clip);
      updateEnrollmentProgress();
      if (enrollmentClips.length < enrollmentPrompts.length) return;
      await enrollPerson(name, { clip: enrollmentClips, text: enrollmentPrompts }).finally(resetEnrollment);
    },
    handleUpload: (name, clips) => enrollPerson(name, { clip: clips }),
  },
  verify: {
    title: "Verify",
    help: "Type your name, then read out the digits that appear. They are new each time.",
    async handleRecord(name, recordClip, isAdmin) {
      const challenge = await sendRequest("POST", "challenges", JSON.stringify({ name }));
      const clip = await recordClip(challenge.prompt, REACTION_SECONDS + challenge.prompt.split(" ").length * SECONDS_PER_DIGIT);
      await submitProbe(`challenges/${challenge.id}`, clip, {}, isAdmin);
    },
    handleUpload: (name, [clip]) => submitProbe("verify", clip, { name }, true),
  },
  identify: {
    title: "Identify",
    help: "Face the camera and say anything, in any language.",
    async handleRecord(_, recordClip) {
      await submitProbe("identify", await recordClip("Say a sentence", PROBE_SECONDS), {}, true);
    },
    handleUpload: (_, [clip]) => submitProbe("identify", clip, {}, true),
  },
};
