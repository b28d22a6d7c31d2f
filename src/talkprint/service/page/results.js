import { createElement, getElement } from "./dom.js";

const DECISION_STYLES = {
  accept: ["success", (name) => `Accepted: ${name}`],
  match: ["success", (name) => `This is ${name}`],
  enrolled: ["success", (name) => `Enrolled ${name}`],
  unsure: ["warning", () => "Not sure"],
  reject: ["danger", () => "Not accepted"],
  unknown: ["danger", () => "Nobody we know"],
};
const OUTCOME_STYLES = { pass: ["success", "✓"], unsure: ["warning", "?"], fail: ["danger", "✗"] };
const OUTER_POINT_COUNT = 12;
const FRAME_TOLERANCE_SECONDS = 0.025;

let frameCallbackId = 0;

export function clearResult() {
  getElement("result").replaceChildren();
  getElement("replay").hidden = getElement("lips").hidden = true;
  URL.revokeObjectURL(getElement("replay").src);
  getElement("replay").removeAttribute("src");
}

export function showResult({ decision, name, reason, evidence = {}, checks = {}, ranking = [] }) {
  const [statusClass, formatHeading] = DECISION_STYLES[decision];
  const card = createElement("div", { className: `card decision ${statusClass}` });
  card.append(createElement("h2", {}, formatHeading(name)), createElement("p", {}, reason));
  const appendSection = (title, className, items) =>
    items.length && card.append(createElement("h3", {}, title), createElement("ul", { className }, ...items));
  const executedChecks = Object.entries(checks).filter(([, { outcome }]) => outcome in OUTCOME_STYLES);
  appendSection("What counted", "bars", Object.entries(evidence).map(createWeightBar));
  appendSection("Checks", "chips", executedChecks.map(createCheckChip));
  appendSection("Nearest", "chips", ranking.map(createCandidateChip));
  getElement("result").replaceChildren(card);
  card.scrollIntoView({ block: "nearest" });
}

function createWeightBar([expertName, { weight }]) {
  const label = createElement("span", { className: "expert-name" }, expertName);
  const bar = createElement("meter", { value: weight, ariaLabel: expertName });
  return createElement("li", {}, label, bar, createElement("span", {}, `${Math.round(100 * weight)} %`));
}

function createCheckChip([name, { outcome }]) {
  const [className, symbol] = OUTCOME_STYLES[outcome];
  return createElement("li", { className, ariaLabel: `${name}: ${outcome}` }, `${symbol} ${name}`);
}

function createCandidateChip({ name, llr }) {
  return createElement("li", {}, `${name} ${llr.toFixed(1)}`);
}

// Loops `clip` under the lip contours of a /v1/lips response.
export function replayClip(clip, { times, contours }) {
  if (!times.length) return;
  const [video, canvas] = [getElement("replay"), getElement("lips")];
  const drawContours = (_, { mediaTime }) => {
    Object.assign(canvas, { width: video.videoWidth, height: video.videoHeight });
    const frameIndex = times.findIndex((time) => Math.abs(time - mediaTime) < FRAME_TOLERANCE_SECONDS);
    const points = contours[frameIndex] ?? [];
    const [outer, inner] = [points.slice(0, OUTER_POINT_COUNT), points.slice(OUTER_POINT_COUNT)];
    const context = canvas.getContext("2d");
    context.lineWidth = canvas.width / 360;
    for (const [contour, color] of [[outer, "#3cff78"], [inner, "#ffe63c"]]) {
      context.beginPath();
      contour.forEach(([x, y]) => context.lineTo(x + 0.5, y + 0.5));
      context.closePath();
      context.strokeStyle = color;
      context.stroke();
    }
    frameCallbackId = video.requestVideoFrameCallback(drawContours);
  };
  video.cancelVideoFrameCallback(frameCallbackId);
  frameCallbackId = video.requestVideoFrameCallback(drawContours);
  video.src = URL.createObjectURL(clip);
  // The service decodes formats that the browser cannot play, so a playback error is ignored.
  video.play().then(() => (video.hidden = canvas.hidden = false), () => {});
}
