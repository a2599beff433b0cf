/** A double click on `name.xf.json` opens it in a workbench, in the notebook `name.xf.ipynb`. */

import type { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { PathExt } from "@jupyterlab/coreutils";
import { ABCWidgetFactory, DocumentRegistry, DocumentWidget } from "@jupyterlab/docregistry";
import { INotebookTracker } from "@jupyterlab/notebook";
import { Widget } from "@lumino/widgets";

import { icon } from "./icon";
import { openAndRun, takeOver, writeEmpty } from "./notebooks";

const FILE_TYPE = "xfbench-recipe";

async function openRecipe(app: JupyterFrontEnd, recipe: string): Promise<void> {
  const contents = app.serviceManager.contents;
  const path = recipe.replace(/\.json$/i, "") + ".ipynb";
  try {
    await contents.get(path, { content: false });
  } catch (error) {
    if ((error as { response?: Response }).response?.status !== 404) {
      throw error;
    }
    await writeEmpty(app, path);
  }
  // A JSON string is a Python string too, so no file name can become code.
  const name = JSON.stringify(PathExt.basename(recipe));
  const code = `import xfbench as xb\n\nwb = xb.Workbench.open(${name})\nwb`;
  await openAndRun(app, path, code, "_self");
}

/** A workbench needs a Python kernel, so this document only hands over to a notebook. */
class RecipeFactory extends ABCWidgetFactory<DocumentWidget> {
  constructor(private readonly app: JupyterFrontEnd) {
    super({
      name: "xfbench Workbench",
      fileTypes: [FILE_TYPE],
      defaultFor: [FILE_TYPE],
      // As bytes, since another editor may have saved the recipe in an encoding other than UTF-8.
      modelName: "base64",
      readOnly: true,
    });
  }

  protected createNewWidget(context: DocumentRegistry.Context): DocumentWidget {
    const content = new Widget();
    const widget = new DocumentWidget({ content, context });
    content.node.textContent = `Opening ${context.path} in a workbench…`;
    context.ready
      .then(() => openRecipe(this.app, context.path))
      .then(() => widget.dispose())
      .catch((error: unknown) => {
        content.node.textContent = `Cannot open a notebook beside ${context.path}: ${String(error)}`;
      });
    return widget;
  }
}

export const recipesPlugin: JupyterFrontEndPlugin<void> = {
  id: "xfbench-lab:recipes",
  description: "Opens .xf.json recipes in a workbench.",
  autoStart: true,
  requires: [INotebookTracker],
  activate: (app, notebooks: INotebookTracker) => {
    takeOver(notebooks);
    app.docRegistry.addFileType({
      name: FILE_TYPE,
      displayName: "xfbench recipe",
      extensions: [".xf.json"],
      mimeTypes: ["application/json"],
      icon,
    });
    app.docRegistry.addWidgetFactory(new RecipeFactory(app));
  },
};
