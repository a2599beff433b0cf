/** Palette commands, and the events by which the extension and a workbench talk. */

import type { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { INotebookTracker } from "@jupyterlab/notebook";

import { currentWorkbench, Home, homeOf, ROOT } from "./locate";
import { insertCell, openBeside, updatePicture } from "./requests";

declare global {
  interface Window {
    /** Tells a workbench that its requests will be answered. */
    xfbenchLab?: { protocol: number };
  }
}

const LABELS = {
  check: "Check on the Device",
  time: "Time on the Device",
  tune: "Tune",
  undo: "Undo Step",
  redo: "Redo Step",
  "insert-cell": "Insert as Cell",
  "open-beside": "Open Beside the Notebook",
};

function answerRequests(app: JupyterFrontEnd, notebooks: INotebookTracker): void {
  function answer<T>(type: string, handle: (home: Home, detail: T) => unknown): void {
    document.addEventListener(type, (event) => {
      const root = (event.target as Element).closest(ROOT);
      const home = root && homeOf(root, app.shell, notebooks);
      if (home) {
        // A sender that made its event cancelable can tell from this that it was answered.
        event.preventDefault();
        handle(home, (event as CustomEvent<T>).detail);
      }
    });
  }
  answer("xfbench:insert-cell", insertCell);
  answer("xfbench:picture", updatePicture);
  answer("xfbench:open-beside", (home) => openBeside(app, notebooks, home));
  window.xfbenchLab = { protocol: 1 };
}

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  palette: ICommandPalette | null,
): void {
  let lastUsed: WeakRef<Element> | undefined;
  const remember = (event: Event) => {
    const root = event.target instanceof Element && event.target.closest(ROOT);
    lastUsed = root ? new WeakRef(root) : lastUsed;
  };
  document.addEventListener("pointerdown", remember, true);
  document.addEventListener("focusin", remember, true);
  const current = () => currentWorkbench(app.shell.currentWidget, lastUsed?.deref());

  for (const [name, label] of Object.entries(LABELS)) {
    const command = `xfbench:${name}`;
    app.commands.addCommand(command, {
      label: `Workbench: ${label}`,
      isEnabled: () => current() !== undefined,
      execute: async () => {
        const root = current();
        const home = root && homeOf(root, app.shell, notebooks);
        if (home && !root.isConnected) {
          // A long notebook takes cells off the page, and from there no event can bubble.
          await home.panel.content.scrollToItem(home.index);
        }
        if (name !== "open-beside") {
          root?.dispatchEvent(new CustomEvent("xfbench:command", { detail: { name } }));
        } else if (home) {
          await openBeside(app, notebooks, home);
        }
      },
    });
    palette?.addItem({ command, category: "xfbench" });
  }
  answerRequests(app, notebooks);
}

export const commandsPlugin: JupyterFrontEndPlugin<void> = {
  id: "xfbench-lab:commands",
  description: "Commands and shortcuts for the workbench in the current notebook.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette],
  activate,
};
