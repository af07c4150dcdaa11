// Streaming the microphone to the server, and keeping the recording in the browser.

// These would reshape the voice that the model is to hear.
const RAW = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

// Records until `signal` aborts, a limit is near or the stream ends. Gives a WAV file, and the
// stream's fault if it had one. `onUpdate` gets the timeline so far, and the stretch being spoken.
export async function record({ token, limits, signal, onUpdate }) {
  if (!navigator.mediaDevices) throw new Error("Browsers allow a microphone only on localhost or HTTPS.");
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: RAW });
  const context = new AudioContext();
  try {
    await context.audioWorklet.addModule("page/capture.js");
    const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
    const capture = new AudioWorkletNode(context, "capture", mono);
    const rate = context.sampleRate;
    const longest = Math.min(limits.seconds, (limits.megabytes * 1e6) / 2 / rate) - 0.5;
    const socket = connect(rate, token);
    const [chunks, peaks, finished] = [[], [], []];
    let seconds = 0;

    const fault = await new Promise((end) => {
      if (signal.aborted) end();
      signal.onabort = () => end();
      socket.onclose = () => end("The connection to the server was lost.");
      socket.onopen = () => context.createMediaStreamSource(microphone).connect(capture);
      capture.port.onmessage = ({ data: chunk }) => {
        socket.send(chunk);
        chunks.push(chunk);
        peaks.push(Math.max(...chunk.map(Math.abs)));
        seconds += chunk.length / rate;
        if (seconds > longest) end();
      };
      socket.onmessage = ({ data }) => {
        const update = JSON.parse(data);
        if (update.detail) return end(update.detail);
        if (update.final) finished.push(update);
        const spoken = update.label !== null || update.ratings ? update : undefined;
        const stretches = spoken && !spoken.final ? [...finished, spoken] : finished;
        const loudest = Math.max(1000, ...peaks);
        onUpdate({ seconds, stretches, envelopes: [peaks.map((peak) => peak / loudest)] }, spoken);
      };
    });
    capture.port.onmessage = socket.onmessage = null;
    socket.close();
    return { file: chunks.length ? wav(chunks, rate) : undefined, fault };
  } finally {
    microphone.getTracks().forEach((track) => track.stop());
    context.close();
  }
}

function connect(rate, token) {
  const url = new URL(`stream?sample_rate=${rate}`, location.href.replace(/^http/, "ws"));
  const quoted = token?.replace(/\W/g, (sign) => `%${sign.charCodeAt().toString(16)}`);
  return new WebSocket(url, token ? ["bearer", quoted] : []);
}

function wav(chunks, rate) {
  const size = 2 * chunks.length * chunks[0].length;
  const [long, short] = [(...n) => Uint32Array.from(n), (...n) => Uint16Array.from(n)];
  const format = [long(16), short(1, 1), long(rate, 2 * rate), short(2, 16)]; // PCM, mono, 16 bits.
  const parts = ["RIFF", long(36 + size), "WAVEfmt ", ...format, "data", long(size), ...chunks];
  return new File(parts, "Your recording", { type: "audio/wav" });
}
