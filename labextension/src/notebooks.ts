/** Opening a notebook on a workbench. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import { PageConfig, URLExt } from "@jupyterlab/coreutils";
import { INotebookTracker, NotebookActions, NotebookPanel } from "@jupyterlab/notebook";

import { ROOT } from "./locate";

/** What a page of Notebook 7 leaves for the next. It is not in the address, which a link can set. */
const HANDED_OVER = "xfbench:run";

/**
 * Open a notebook and run the cell that reads exactly `code`, adding it if there is none.
 * Notebook 7 has a page for each document: there it opens in the browser's tab `target`.
 */
export async function openAndRun(
  app: JupyterFrontEnd,
  path: string,
  code: string,
  target: "_self" | "_blank",
): Promise<void> {
  if (PageConfig.getOption("notebookPage")) {
    sessionStorage.setItem(HANDED_OVER, JSON.stringify({ path, code }));
    const address = URLExt.join(PageConfig.getBaseUrl(), "notebooks", URLExt.encodeParts(path));
    if (target === "_self") {
      location.replace(address);
    } else {
      window.open(address);
      sessionStorage.removeItem(HANDED_OVER);
    }
    return;
  }
  const request = { path, factory: "Notebook", kernel: { name: await kernelName(app) } };
  await run((await app.commands.execute("docmanager:open", request)) as NotebookPanel, code);
}

/** Finish an `openAndRun` that the page before this one began. */
export function takeOver(notebooks: INotebookTracker): void {
  notebooks.widgetAdded.connect((_, panel) => {
    const left = sessionStorage.getItem(HANDED_OVER) ?? "{}";
    const { path, code } = JSON.parse(left) as { path?: string; code?: string };
    if (code && path === panel.context.path) {
      sessionStorage.removeItem(HANDED_OVER);
      void run(panel, code);
    }
  });
}

/** Write a notebook that has no cells, and names its kernel so that nobody is asked for one. */
export async function writeEmpty(app: JupyterFrontEnd, path: string): Promise<void> {
  const name = await kernelName(app);
  const metadata = name ? { kernelspec: { name, display_name: name } } : {};
  const content = { cells: [], metadata, nbformat: 4, nbformat_minor: 5 };
  await app.serviceManager.contents.save(path, { type: "notebook", format: "json", content });
}

async function kernelName(app: JupyterFrontEnd): Promise<string | undefined> {
  await app.serviceManager.kernelspecs.ready;
  const specs = app.serviceManager.kernelspecs.specs;
  return specs?.kernelspecs["python3"] ? "python3" : specs?.default;
}

async function run(panel: NotebookPanel, code: string): Promise<void> {
  await panel.context.ready;
  await panel.sessionContext.ready;

  const notebook = panel.content;
  // No other cell is run: a notebook that was already there may be a stranger's.
  let index = notebook.widgets.findIndex(
    ({ model }) => model.type === "code" && model.sharedModel.getSource() === code,
  );
  if (index < 0) {
    index = 0;
    notebook.model?.sharedModel.insertCell(index, { cell_type: "code", source: code });
  }
  notebook.deselectAll();
  notebook.activeCellIndex = index;
  if (!notebook.activeCell?.node.querySelector(ROOT)) {
    void NotebookActions.run(notebook, panel.sessionContext);
  }
}
