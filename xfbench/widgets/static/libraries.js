/** Large modules come from the kernel when first needed, once for the page, so no network is used. */

// Each widget has its own copy of this module.
const loaded = (globalThis[Symbol.for("xfbench libraries")] ??= new Map());
const asked = new WeakMap();

/** A promise of the module of this name, or of null if the kernel has none. */
export function library(model, name) {
  if (loaded.has(name)) return loaded.get(name);
  const own = asked.get(model) ?? asked.set(model, new Map()).get(model);
  if (!own.has(name)) own.set(name, fetched(model, name));
  return own.get(name);
}

async function fetched(model, name) {
  const parts = await new Promise((resolve) => {
    const receive = (message, buffers) => {
      if (message.kind !== "library" || message.name !== name) return;
      model.off("msg:custom", receive);
      resolve(buffers);
    };
    model.on("msg:custom", receive);
    model.send({ action: "library", name });
  });
  if (!parts?.length) return null;
  if (!loaded.has(name)) {
    const url = URL.createObjectURL(new Blob(parts, { type: "text/javascript" }));
    loaded.set(name, import(url).finally(() => URL.revokeObjectURL(url)));
  }
  return loaded.get(name);
}
