// Recording one spoken order. It ends at a pause, on demand, or at its time limit.

import { t } from "../base/words.js";

const MAX_RECORDING_MS = 58_000;
const PAUSE_MS = 1500;
const SAMPLE_MS = 50;
const SPEECH_LEVEL = 0.02; // root mean square, of 1

/** Resolves once it listens, to `{stop, audio}`. `audio` resolves to what was recorded. */
export async function record(onLevel) {
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(t(error.name === "NotAllowedError" ? "microphoneDenied" : "noMicrophone"));
  });
  const recorder = new MediaRecorder(stream);
  recorder.start();
  const context = new AudioContext();
  const analyser = context.createAnalyser();
  context.createMediaStreamSource(stream).connect(analyser);
  const samples = new Float32Array(analyser.fftSize);
  const began = performance.now();
  let spoke = Infinity;
  const meter = setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    const level = Math.hypot(...samples) / Math.sqrt(samples.length);
    const now = performance.now();
    if (level > SPEECH_LEVEL) spoke = now;
    onLevel(level);
    if (now - spoke > PAUSE_MS || now - began > MAX_RECORDING_MS) recorder.stop();
  }, SAMPLE_MS);
  const audio = new Promise((resolve) => {
    recorder.ondataavailable = ({ data }) => {
      clearInterval(meter);
      context.close();
      for (const track of stream.getTracks()) track.stop();
      resolve(data);
    };
  });
  return { stop: () => recorder.stop(), audio };
}
