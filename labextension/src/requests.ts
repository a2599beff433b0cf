/** What a workbench cannot do from inside a cell's output, and asks JupyterLab for. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import type { ICodeCellModel } from "@jupyterlab/cells";
import type { INotebookTracker } from "@jupyterlab/notebook";

import { Home, homeOfView } from "./locate";

export interface InsertRequest {
  /** Python that sets the whole state of the workbench. */
  code: string;
  /** The first line of every cell that this workbench has asked for. */
  marker?: string | null;
  /** The id of the last cell that changed the workbench. */
  after?: string | null;
}

export interface PictureRequest {
  id: string;
  data: Record<string, string>;
}

/** Add a cell below all that set the workbench's state, so that Run All ends in this state. */
export function insertCell({ panel, index }: Home, { code, marker, after }: InsertRequest): void {
  const notebook = panel.content;
  let last = index;
  notebook.widgets.forEach(({ model }, position) => {
    if (model.id === after || (marker && model.sharedModel.getSource().startsWith(marker))) {
      last = Math.max(last, position);
    }
  });
  if (notebook.widgets[last]?.model.sharedModel.getSource() !== code) {
    last += 1;
    const cell = { cell_type: "code", source: code, metadata: { trusted: true } };
    notebook.model?.sharedModel.insertCell(last, cell);
  }
  notebook.deselectAll();
  notebook.activeCellIndex = last;
}

/** Show a cell's output to the right of its notebook. */
export async function openBeside(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  { panel, index }: Home,
): Promise<void> {
  const find = () =>
    [...app.shell.widgets("main")].find((widget) => {
      const home = homeOfView(widget, notebooks);
      return home?.panel === panel && home.index === index;
    });
  if (!find()) {
    await app.commands.execute("notebook:create-output-view", { path: panel.context.path, index });
  }
  const view = find();
  if (view) {
    view.title.label = "Workbench";
    app.shell.add(view, "main", { ref: panel.id, mode: "split-right" });
  }
}

/** Refresh the saved picture of a workbench: after a page reload, display updates miss it. */
export function updatePicture({ panel }: Home, { id, data }: PictureRequest): void {
  for (const { model } of panel.content.widgets) {
    const outputs = model.type === "code" ? (model as ICodeCellModel).outputs : undefined;
    for (let position = 0; outputs && position < outputs.length; position++) {
      const output = outputs.get(position);
      if (output.metadata["xfbench_picture"] === id) {
        output.setData({ data });
      }
    }
  }
}
