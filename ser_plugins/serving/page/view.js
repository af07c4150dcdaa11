// Showing a timeline, and the scores and attention of one of its stretches.

import { bar, clock, coloured, element, heat, percent, row, wave } from "./charts.js";

export const $ = (id) => document.getElementById(id);

const SHORTEST_AXIS = 12; // Seconds, while recording.
const BAR_PIXELS = 4;
const RATED = "#3f7fe0";

// A model of ratings alone has no label.
const title = ({ label, ratings }) =>
  label ?? Object.entries(ratings).map(([name, value]) => `${name} ${value.toFixed(1)}`).join(", ");

export class View {
  constructor(model) {
    this.model = model;
    this.colourOf = (label) => (label === null ? RATED : model.colours[label]);
    addEventListener("resize", () => this.timeline && this.choose(this.chosen));
  }

  // `onPick` is given a stretch whose button was pressed. A live timeline has none.
  show(name, timeline, chosen, onPick) {
    Object.assign(this, { timeline, live: !onPick });
    $("result").hidden = false;
    $("name").textContent = name;
    const buttons = timeline.stretches.map((stretch) => {
      const place = clock(stretch.start) + (stretch.channel ? ` · channel ${stretch.channel}` : "");
      const button = element("button", "", title(stretch), element("span", "quiet", place));
      button.onclick = () => onPick(stretch);
      return coloured(button, this.colourOf(stretch.label));
    });
    $("stretches").replaceChildren(...buttons);
    this.choose(chosen);
  }

  choose(chosen) {
    this.chosen = chosen;
    const { seconds, stretches, envelopes } = this.timeline;
    const end = this.live ? Math.max(seconds, SHORTEST_AXIS) : seconds;
    const waves = envelopes.map((_, n) => this.#wave(n + 1, $("waves").clientWidth, { end, chosen }));
    $("waves").replaceChildren(...waves);
    stretches.forEach((s, n) => $("stretches").children[n].classList.toggle("chosen", s === chosen));
    this.#showScores(chosen);
    this.#showAttention(chosen);
  }

  moveTo(time) {
    const { seconds } = this.timeline;
    $("playhead").style.left = `${(100 * Math.min(time, seconds)) / seconds}%`;
    $("clock").textContent = this.live ? clock(time) : `${clock(time)} / ${clock(seconds)}`;
  }

  #wave(channel, pixels, options) {
    const { seconds, envelopes } = this.timeline;
    const stretches = this.timeline.stretches.filter((s) => (s.channel ?? 1) === channel);
    const [peaks, bars] = [envelopes[channel - 1], Math.ceil(pixels / BAR_PIXELS) || 1];
    return wave({ peaks, seconds, stretches, colourOf: this.colourOf, bars, ...options });
  }

  #showScores(stretch) {
    const colour = stretch && this.colourOf(stretch.label);
    coloured($("verdict"), colour).textContent = stretch ? title(stretch) : "no speech";
    $("span").textContent = stretch ? `${clock(stretch.start)} – ${clock(stretch.end)}` : "";
    $("unfamiliar").hidden = !stretch?.unfamiliar;
    const rows = this.model.labels.flatMap((label) => {
      const score = stretch?.scores[label] ?? 0;
      return row(label, bar(score, this.colourOf(label)), stretch ? percent(score) : "");
    });
    const ratings = Object.entries(this.model.ratings).flatMap(([name, [low, high]]) => {
      const value = stretch?.ratings[name] ?? low;
      return row(name, bar((value - low) / (high - low), RATED), stretch ? value.toFixed(2) : "");
    });
    $("scores").replaceChildren(...rows, ...ratings);
  }

  #showAttention(stretch) {
    const levels = Object.entries(stretch?.attention ?? {});
    $("attention-note").textContent = this.#attentionNote(levels);
    $("attention").replaceChildren();
    if (!levels.length) return;
    const most = Math.max(2, ...levels.flatMap(([, level]) => level.moments));
    const { start, end, channel } = stretch;
    const sound = this.#wave(channel ?? 1, $("attention").clientWidth / 2, { start, end });
    const total = levels.reduce((sum, [, level]) => sum + level.effect, 0);
    const rows = levels.flatMap(([name, { moments, effect }]) =>
      row(name, heat(moments, most), percent(total && effect / total)),
    );
    coloured($("attention"), this.colourOf(stretch.label));
    $("attention").append(...row("", sound, "share"), ...rows);
  }

  #attentionNote(levels) {
    if (this.model.no_attention) return this.model.no_attention;
    if (this.live) return "Stop the recording to see it.";
    if (!levels.length) return "There is no speech to attend to.";
    const largest = Math.max(...levels.map(([, level]) => level.effect));
    return `Stronger colour is more attention on that moment. The shares compare how far the
      answer moves when a level's attention is switched off: here, the odds between two emotions
      change by a factor of ${Math.exp(largest).toFixed(2)} at most.`;
  }
}
