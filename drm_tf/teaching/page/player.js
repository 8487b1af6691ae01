// Plays a whole recording in any format, from pieces that the server converts as they are needed.

const PIECE_SECONDS = 4, PIECES_AHEAD = 2;

class Player {
  constructor(video) {
    this.video = video;
    for (const name of ["seeking", "timeupdate", "waiting"]) video.addEventListener(name, () => this.fill(this.stream));
  }

  open(name, seconds) {
    const source = new MediaSource(), stream = (this.stream = { name, seconds, source, isBusy: true });
    this.video.src = URL.createObjectURL(source);
    source.addEventListener("sourceopen", () => {
      URL.revokeObjectURL(this.video.src);
      stream.buffer = source.addSourceBuffer('video/mp4; codecs="avc1.42C01F"');
      source.duration = seconds;
      stream.isBusy = false;
      this.fill(stream);
    }, { once: true });
  }

  // The first piece from the playhead on that the browser lacks, or has dropped to save memory.
  missing({ buffer: { buffered }, seconds }) {
    const has = (time) => Array.from({ length: buffered.length }).some((_, n) => buffered.start(n) <= time && time <= buffered.end(n));
    const first = Math.floor(Math.min(this.video.currentTime, seconds - 0.01) / PIECE_SECONDS);
    const starts = Array.from({ length: PIECES_AHEAD + 1 }, (_, n) => (first + n) * PIECE_SECONDS);
    return starts.find((start) => start < seconds && !has((start + Math.min(start + PIECE_SECONDS, seconds)) / 2));
  }

  async fill(stream) {
    if (!stream || stream.isBusy) return;
    stream.isBusy = true;
    try {
      let start, before;
      while (stream === this.stream && (start = this.missing(stream)) !== undefined && start !== before) await this.add(stream, (before = start));
    } catch (error) {
      if (stream === this.stream) notify(`The video can't be played here. ${error.message}`);
    }
    stream.isBusy = false;
  }

  async add({ name, seconds, source, buffer }, start) {
    const length = Math.min(PIECE_SECONDS, seconds - start);
    const piece = await (await request("piece", { video: name, start, seconds: length })).arrayBuffer();
    buffer.timestampOffset = start;
    buffer.appendBuffer(piece);
    await new Promise((resolve) => buffer.addEventListener("updateend", resolve, { once: true }));
    // Otherwise it would wait at the end for more.
    if (start + PIECE_SECONDS >= seconds) source.endOfStream();
  }
}
