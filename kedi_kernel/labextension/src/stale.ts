/** Marks the cells that the kernel finds stale, and runs them when the user asks. */

import type { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { INotebookTracker, NotebookActions, NotebookPanel } from "@jupyterlab/notebook";
import { ToolbarButton } from "@jupyterlab/ui-components";

const COMMAND = "kedi:run-stale-cells";
const LABEL = "Run stale cells";
/** The kernel answers an inspection of this, followed by the notebook's cells. Any other kernel finds nothing. */
const QUESTION = "%kedi stale --marks ";
const MIME_TYPE = "application/vnd.kedi.stale+json";
const VERSION = 1;
const PAUSE_MS = 100;
const KERNEL_IS_GONE = ["restarting", "autorestarting", "dead"];

type Cell = NotebookPanel["content"]["widgets"][number];

/** One notebook's marks. They are the kernel's to know, so none is saved, and a reload asks for them again. */
class Marks {
  /** By cell id, in the order in which to run the cells. */
  reasons = new Map<string, string>();
  private readonly button: ToolbarButton;
  private timer = 0;
  private isRunning = false;

  constructor(private readonly panel: NotebookPanel) {
    const { sessionContext: session } = panel;
    this.button = new ToolbarButton({ label: LABEL, className: "kedi-run-stale", onClick: () => void this.run() });
    this.button.hide();
    if (!panel.toolbar.insertAfter("cellType", COMMAND, this.button)) {
      panel.toolbar.addItem(COMMAND, this.button);
    }

    // Also after what a console or another window has run in this kernel.
    session.iopubMessage.connect((_, { header, parent_header: parent, content }) => {
      const isIdle = header.msg_type === "status" && Object(content).execution_state === "idle";
      if (isIdle && Object(parent).msg_type === "execute_request") {
        this.refreshSoon();
      }
    }, panel);
    session.statusChanged.connect((_, status) => KERNEL_IS_GONE.includes(status) && this.show(new Map()), panel);
    session.connectionStatusChanged.connect((_, status) => status === "connected" && this.refreshSoon(), panel);
    session.kernelChanged.connect(() => this.refreshSoon(), panel);
    panel.context.model.cells.changed.connect(() => this.refreshSoon(), panel);
    void Promise.all([panel.context.ready, session.ready]).then(() => this.refreshSoon());
  }

  /** One at a time, since a cell whose inputs come out the same needs no run. Only cells that were marked, each once. */
  async run(): Promise<void> {
    if (this.isRunning) {
      return;
    }
    const { content, sessionContext } = this.panel;
    this.isRunning = true;
    this.button.enabled = false;
    try {
      await this.refresh();
      const listed = new Set(this.reasons.keys());
      for (let id; (id = [...this.reasons.keys()].find((id) => listed.has(id)));) {
        listed.delete(id);
        const cells = content.widgets.filter((cell) => cell.model.id === id);
        if (cells.length && !(await NotebookActions.runCells(content, cells, sessionContext))) {
          break;
        }
        await this.refresh();
      }
    } finally {
      this.isRunning = false;
      this.button.enabled = true;
    }
  }

  async refresh(): Promise<void> {
    clearTimeout(this.timer);
    const kernel = this.panel.isDisposed ? null : this.panel.sessionContext.session?.kernel;
    if (!kernel || !this.mayUseKedi()) {
      return this.show(new Map());
    }
    const cells = this.codeCells().map(({ model }) => [model.id, Object(model).executionCount]);
    const request = { code: QUESTION + JSON.stringify(cells), cursor_pos: 0, detail_level: 0 as const };
    // A restart cancels the request.
    const reply = await kernel.requestInspect(request).catch(() => null);
    const found = Object(reply?.content.status === "ok" && reply.content.data[MIME_TYPE]);
    const stale: { id: string; reason: string }[] = found.version === VERSION ? found.cells : [];
    this.show(new Map(stale.map(({ id, reason }) => [id, reason])));
  }

  private refreshSoon(): void {
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => void this.refresh(), PAUSE_MS);
  }

  private codeCells(): Cell[] {
    return this.panel.isDisposed ? [] : this.panel.content.widgets.filter(({ model }) => model.type === "code");
  }

  private mayUseKedi(): boolean {
    const mentionsKedi = ({ model }: Cell) => /\bkedi\b/.test(model.sharedModel.getSource());
    return this.panel.context.model.defaultKernelLanguage === "kedi" || this.codeCells().some(mentionsKedi);
  }

  private show(reasons: Map<string, string>): void {
    this.reasons = reasons;
    if (!this.panel.isDisposed) {
      this.button.setHidden(!reasons.size);
      this.codeCells().forEach((cell) => this.draw(cell));
    }
  }

  private draw(cell: Cell): void {
    if (!this.reasons.has(cell.model.id) && !cell.hasClass("kedi-stale")) {
      return;
    }
    // A cell that has never been in view has no parts yet.
    void cell.ready.then(() => {
      const reason = cell.isDisposed ? undefined : this.reasons.get(cell.model.id);
      cell.toggleClass("kedi-stale", reason !== undefined);
      cell.node.querySelector(".kedi-stale-mark")?.remove();
      if (reason !== undefined) {
        const mark = Object.assign(document.createElement("div"), { className: "kedi-stale-mark" });
        mark.append(Object.assign(document.createElement("strong"), { textContent: "Stale:" }), ` ${reason}`);
        cell.node.querySelector(".jp-CellHeader")?.append(mark);
      }
    });
  }
}

function activate(app: JupyterFrontEnd, notebooks: INotebookTracker, palette: ICommandPalette | null): void {
  const marks = new WeakMap<object, Marks>();
  const current = () => (notebooks.currentWidget ? marks.get(notebooks.currentWidget.content) : undefined);
  const follow = (panel: NotebookPanel) => void marks.set(panel.content, new Marks(panel));
  notebooks.forEach(follow);
  notebooks.widgetAdded.connect((_, panel) => follow(panel));

  // During Run All the kernel has not heard of the cells' order yet, and `%kedi stale` should know it.
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    if (/kedi[ .]+stale/.test(cell.model.sharedModel.getSource())) {
      void marks.get(notebook)?.refresh();
    }
  });
  app.commands.addCommand(COMMAND, {
    label: LABEL,
    isEnabled: () => !!current()?.reasons.size,
    execute: () => current()?.run(),
  });
  palette?.addItem({ command: COMMAND, category: "Notebook Operations" });
}

export const stalePlugin: JupyterFrontEndPlugin<void> = {
  id: "jupyterlab-kedi:stale",
  description: "Marks the cells that used something which has changed since.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette],
  activate,
};
