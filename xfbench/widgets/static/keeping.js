/** Writing a workbench's work into the metadata of its cell, where the front end allows that. */

const KEY = "xfbench";

/** Keep the cell up to date for as long as the model lives, whether or not it is in view. */
export function keepInNotebook(model) {
  const cells = model.widget_manager?.context?.model?.cells;
  let announced = false;
  const write = () => {
    const { cell: id, number, entry } = model.get("_work");
    const cell = [...(cells ?? [])].find((candidate) => candidate.id === id);
    if (!cell?.setMetadata) return;
    if (!announced) model.send({ action: "kept" });
    announced = true;
    const all = Object(cell.getMetadata(KEY));
    if (entry.recipe && entry.revision !== all[number]?.revision) {
      cell.setMetadata(KEY, { ...all, [number]: entry });
    }
  };
  model.on("change:_work", write);
  write();
}
