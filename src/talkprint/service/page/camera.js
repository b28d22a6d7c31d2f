import { getElement } from "./dom.js";

const MEDIA_ERROR_MESSAGES = {
  NotAllowedError:
    "The camera or microphone was refused. Allow both in the settings beside the address bar, then try again.",
  NotFoundError: "No camera and microphone were found. Connect them, then try again.",
  NotReadableError: "Another program is using the camera. Close it, then try again.",
};
const INSECURE_CONTEXT_MESSAGE = "Browsers give the camera only to pages on https or localhost.";
// The browser's voice processing distorts speaker characteristics more than noise does.
const AUDIO_CONSTRAINTS = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const VIDEO_CONSTRAINTS = { width: { ideal: 640 }, height: { ideal: 480 }, facingMode: "user" };
const [MIN_BRIGHTNESS, MAX_BRIGHTNESS] = [40, 235];
const [MIN_SPEECH_PEAK, CLIPPING_PEAK] = [0.02, 0.99];
const MAX_SILENCE_MS = 2000;

let stream, recorder, audioContext, monitorInterval;

// Resolves to whether the camera is running.
export async function startCamera() {
  if (stream?.active) return true;
  try {
    stream = await navigator.mediaDevices.getUserMedia({ video: VIDEO_CONSTRAINTS, audio: AUDIO_CONSTRAINTS });
  } catch (error) {
    const message = MEDIA_ERROR_MESSAGES[error.name] ?? error.message;
    getElement("camera-message").textContent = isSecureContext ? message : INSECURE_CONTEXT_MESSAGE;
    getElement("camera-off").hidden = false;
    return false;
  }
  getElement("preview").srcObject = stream;
  getElement("camera-off").hidden = true;
  startQualityMonitor();
  return true;
}

export function stopCamera() {
  stream?.getTracks().forEach((track) => track.stop());
  audioContext?.close();
  clearInterval(monitorInterval);
  stream = audioContext = getElement("preview").srcObject = null;
  getElement("camera-off").hidden = false;
}

function startQualityMonitor() {
  audioContext = new AudioContext();
  const analyzer = audioContext.createAnalyser();
  audioContext.createMediaStreamSource(stream).connect(analyzer);
  const samples = new Float32Array(analyzer.fftSize);
  const thumbnail = new OffscreenCanvas(8, 8).getContext("2d", { willReadFrequently: true });
  let lastSpeechTime = 0;
  clearInterval(monitorInterval);
  monitorInterval = setInterval(() => {
    analyzer.getFloatTimeDomainData(samples);
    const peak = Math.max(...samples.map(Math.abs));
    getElement("audio-level").value = 1 + Math.log10(peak + 1e-6) / 3;
    if (peak > MIN_SPEECH_PEAK || !isRecording()) lastSpeechTime = performance.now();
    if (!getElement("preview").videoWidth) return;
    thumbnail.drawImage(getElement("preview"), 0, 0, 8, 8);
    const centerRgb = thumbnail.getImageData(2, 2, 4, 4).data.filter((_, index) => index % 4 < 3);
    const brightness = centerRgb.reduce((sum, value) => sum + value, 0) / centerRgb.length;
    const feedback = [
      [brightness < MIN_BRIGHTNESS, "More light, please"],
      [brightness > MAX_BRIGHTNESS, "Less light, please"],
      [peak > CLIPPING_PEAK, "Too loud: move back a little"],
      [performance.now() - lastSpeechTime > MAX_SILENCE_MS, "Speak up"],
    ].find(([condition]) => condition)?.[1] ?? "";
    // Screen readers announce every assignment to a live region.
    if (getElement("feedback").textContent !== feedback) getElement("feedback").textContent = feedback;
  }, 100);
}

export const isRecording = () => recorder?.state === "recording";
export const stopRecording = () => isRecording() && recorder.stop();

// Displays `prompt`, and resolves to a File after `maxSeconds` or after stopRecording().
export function recordClip(prompt, maxSeconds) {
  const chunks = [];
  const startTime = performance.now();
  const progress = getElement("recording-progress");
  recorder = new MediaRecorder(stream, { videoBitsPerSecond: 2.5e6 });
  recorder.ondataavailable = (event) => chunks.push(event.data);
  recorder.start();
  getElement("prompt").textContent = prompt;
  getElement("prompt").hidden = progress.hidden = false;
  getElement("viewport").scrollIntoView({ block: "nearest" });
  const progressInterval = setInterval(() => {
    progress.value = (performance.now() - startTime) / 1000 / maxSeconds;
    if (progress.value >= 1) stopRecording();
  }, 50);
  return new Promise((resolve) => {
    recorder.onstop = () => {
      clearInterval(progressInterval);
      getElement("prompt").hidden = progress.hidden = true;
      resolve(new File(chunks, "recording", { type: chunks[0]?.type }));
    };
  });
}
