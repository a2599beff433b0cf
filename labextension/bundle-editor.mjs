// Makes src/editor.ts one module in the Python package, with the licences of what went into it.
import { readFileSync, writeFileSync } from "node:fs";

import { build } from "esbuild";

const folder = "../xfbench/widgets/bundled";
const { metafile } = await build({
  entryPoints: ["src/editor.ts"],
  outfile: `${folder}/editor.js`,
  bundle: true,
  format: "esm",
  minify: true,
  metafile: true,
});

const inputs = Object.keys(metafile.inputs);
const packages = new Set(inputs.flatMap((path) => path.match(/.*node_modules\/(@.+?\/)?.+?\//)?.[0] ?? []));
const licences = [...packages].sort().map((path) => {
  const { name, version } = JSON.parse(readFileSync(`${path}package.json`, "utf8"));
  return `${name} ${version}\n\n${readFileSync(`${path}LICENSE`, "utf8")}`;
});
writeFileSync(`${folder}/LICENSES.txt`, licences.join("\n\n"));
