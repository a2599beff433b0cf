/** The launcher's card for a new notebook with a workbench in it. */

import type { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { IDefaultFileBrowser } from "@jupyterlab/filebrowser";
import { ILauncher } from "@jupyterlab/launcher";

import { icon } from "./icon";
import { openAndRun, writeEmpty } from "./notebooks";

const COMMAND = "xfbench:new-notebook";

const STARTER = `import xfbench as xb

wb = xb.Workbench()
wb`;

function activate(
  app: JupyterFrontEnd,
  launcher: ILauncher | null,
  palette: ICommandPalette | null,
  browser: IDefaultFileBrowser | null,
): void {
  app.commands.addCommand(COMMAND, {
    label: (args) => (args["isPalette"] ? "New xfbench Workbench Notebook" : "xfbench Workbench"),
    caption: "Start a notebook on your own code, or on a kernel from the gallery",
    icon: (args) => (args["isPalette"] ? undefined : icon),
    execute: async (args) => {
      const folder = typeof args["cwd"] === "string" ? args["cwd"] : browser?.model.path;
      const contents = app.serviceManager.contents;
      const { path } = await contents.newUntitled({ path: folder ?? "", type: "notebook" });
      await writeEmpty(app, path);
      await openAndRun(app, path, STARTER, "_blank");
    },
  });
  launcher?.add({ command: COMMAND, category: "Notebook", rank: 10 });
  palette?.addItem({ command: COMMAND, category: "xfbench", args: { isPalette: true } });
}

export const launcherPlugin: JupyterFrontEndPlugin<void> = {
  id: "xfbench-lab:launcher",
  description: "Starts a notebook with a workbench in it.",
  autoStart: true,
  optional: [ILauncher, ICommandPalette, IDefaultFileBrowser],
  activate,
};
