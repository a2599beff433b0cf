/** Opening a notebook on a workbench. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import { NotebookActions, NotebookPanel } from "@jupyterlab/notebook";

import { ROOT } from "./locate";

/** Open a notebook and run the cell that reads exactly `code`, adding it if there is none. */
export async function openAndRun(
  app: JupyterFrontEnd,
  path: string,
  code: string,
): Promise<NotebookPanel> {
  await app.serviceManager.kernelspecs.ready;
  const specs = app.serviceManager.kernelspecs.specs;
  const name = specs?.kernelspecs["python3"] ? "python3" : specs?.default;
  const request = { path, factory: "Notebook", kernel: { name } };
  const panel = (await app.commands.execute("docmanager:open", request)) as NotebookPanel;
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
  return panel;
}
