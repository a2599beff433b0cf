/** Finding workbenches on the page, and the cells that they belong to. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import { MainAreaWidget } from "@jupyterlab/apputils";
import { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import type { Widget } from "@lumino/widgets";

export const ROOT = ".xfbench-workbench";

/** The cell whose output shows a workbench. */
export interface Home {
  panel: NotebookPanel;
  index: number;
}

/** If `widget` is a second view of a cell's output, that cell. */
export function homeOfView(widget: Widget, notebooks: INotebookTracker): Home | undefined {
  if (
    !(widget instanceof MainAreaWidget) ||
    !(widget.content as Widget).hasClass("jp-LinkedOutputView")
  ) {
    return undefined;
  }
  // JupyterLab does not export the class of this content.
  const { path, index } = widget.content as { path?: string; index?: number };
  const panel = notebooks.find((candidate) => candidate.context.path === path);
  return panel && index !== undefined && index >= 0 ? { panel, index } : undefined;
}

/** The cell of a workbench, which may be shown in its notebook or beside it. */
export function homeOf(
  root: Element,
  shell: JupyterFrontEnd.IShell,
  notebooks: INotebookTracker,
): Home | undefined {
  for (const widget of shell.widgets("main")) {
    if (widget instanceof NotebookPanel) {
      const index = widget.content.widgets.findIndex((cell) => cell.node.contains(root));
      if (index >= 0) {
        return { panel: widget, index };
      }
    } else if (widget.node.contains(root)) {
      return homeOfView(widget, notebooks);
    }
  }
  return undefined;
}

/**
 * The workbench that a command is meant for: the one last used in the active cell, or else the
 * nearest above that cell, or else the nearest below.
 */
export function currentWorkbench(widget: Widget | null, lastUsed?: Element): Element | undefined {
  let places = widget ? [widget.node] : [];
  if (widget instanceof NotebookPanel) {
    const cells = widget.content.widgets.map((cell) => cell.node);
    const below = cells.splice(widget.content.activeCellIndex + 1);
    places = [...cells.reverse(), ...below];
  }
  for (const place of places) {
    const root = lastUsed && place.contains(lastUsed) ? lastUsed : place.querySelector(ROOT);
    if (root) {
      return root;
    }
  }
  return undefined;
}
