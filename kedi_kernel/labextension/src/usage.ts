/** Draws the usage line from an output's metadata, which holds the figures that differ from run to run. */

import type { IRenderMime } from "@jupyterlab/rendermime-interfaces";
import { Widget } from "@lumino/widgets";

const MIME_TYPE = "application/vnd.kedi.usage+json";
const VERSION = 1;
const RANK_ABOVE_HTML = 40;
const COUNTS = ["calls", "replayed", "failed", "input_tokens", "output_tokens", "seconds"] as const;

type Usage = Record<(typeof COUNTS)[number], number> & {
  models: string[];
  cost: number | null;
  warnings: string[];
  /** The part of `replayed` that the answer store gave. Older notebooks lack it. */
  reused?: unknown;
  /** The whole line, as the kernel wrote it. The first release saved only the figures. */
  line?: unknown;
};

/** Metadata may be of a later version, or have been stripped or edited since the run. */
function isUsage(value: unknown): value is Usage {
  const fields = Object(value);
  return (
    fields.version === VERSION &&
    COUNTS.every((name) => typeof fields[name] === "number") &&
    (fields.cost === null || typeof fields.cost === "number") &&
    [fields.models, fields.warnings].every(Array.isArray)
  );
}

function number(value: number, least = 0, most = least): string {
  return value.toLocaleString("en-US", { minimumFractionDigits: least, maximumFractionDigits: most });
}

/** For the first release's notebooks, which saved no line. An export's template writes their cost alike. */
function dollars(cost: number): string {
  return `$${number(cost, cost < 0.0001 ? 6 : 4)}`;
}

function summary(usage: Usage): string {
  return typeof usage.line === "string" ? usage.line : summaryOfFigures(usage);
}

function summaryOfFigures(usage: Usage): string {
  const { models, calls, failed, input_tokens, output_tokens, cost, seconds } = usage;
  const reused = typeof usage.reused === "number" ? usage.reused : 0;
  const replayed = usage.replayed - reused;
  const parts = [
    models.join(", "),
    `${number(calls + failed)} ${calls + failed === 1 ? "call" : "calls"}`,
    replayed && (replayed === calls ? "replayed" : `${number(replayed)} replayed`),
    reused && `${number(reused)} reused`,
    failed && `${number(failed)} failed`,
    input_tokens + output_tokens && `${number(input_tokens)} tokens in, ${number(output_tokens)} out`,
    cost && dollars(cost),
    `${number(seconds, seconds < 10 ? 2 : 0)} s`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function line(className: string, textContent: string): HTMLElement {
  return Object.assign(document.createElement("div"), { className, textContent });
}

class UsageLine extends Widget implements IRenderMime.IRenderer {
  async renderModel({ data, metadata: { kedi: usage } }: IRenderMime.IMimeModel): Promise<void> {
    const [text, warnings] = isUsage(usage) ? [summary(usage), usage.warnings] : [String(data["text/plain"] ?? ""), []];
    this.node.replaceChildren(line("kedi-usage", text), ...warnings.map((warning) => line("kedi-warning", warning)));
  }
}

const extension: IRenderMime.IExtension = {
  id: "jupyterlab-kedi:usage",
  description: "Shows the tokens, cost and time of a cell's model calls.",
  rank: RANK_ABOVE_HTML,
  rendererFactory: { safe: true, mimeTypes: [MIME_TYPE], createRenderer: () => new UsageLine() },
};

export default extension;
