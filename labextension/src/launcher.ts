/** The launcher's card for a new notebook with a workbench in it. */

import type { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { IDefaultFileBrowser } from "@jupyterlab/filebrowser";
import { ILauncher } from "@jupyterlab/launcher";

import { icon } from "./icon";
import { openAndRun } from "./notebooks";

const COMMAND = "xfbench:new-notebook";

const STARTER = `import xfbench as xb

k = xb.make_kernel(
    "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}",
    "c[i,j] = sum(k, a[i,k]*b[k,j])",
    dtypes={"a,b": "float32"},
    name="matmul",
)
wb = xb.Workbench(k, sizes={"n": 256, "m": 256, "l": 256})
wb`;

function activate(
  app: JupyterFrontEnd,
  launcher: ILauncher | null,
  palette: ICommandPalette | null,
  browser: IDefaultFileBrowser | null,
): void {
  app.commands.addCommand(COMMAND, {
    label: (args) => (args["isPalette"] ? "New xfbench Workbench Notebook" : "xfbench Workbench"),
    caption: "Start a notebook with a matrix product to transform",
    icon: (args) => (args["isPalette"] ? undefined : icon),
    execute: async (args) => {
      const folder = typeof args["cwd"] === "string" ? args["cwd"] : browser?.model.path;
      const contents = app.serviceManager.contents;
      const { path } = await contents.newUntitled({ path: folder ?? "", type: "notebook" });
      return openAndRun(app, path, STARTER);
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
