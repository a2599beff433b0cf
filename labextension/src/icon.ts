import { LabIcon } from "@jupyterlab/ui-components";

/** An iteration space, cut into four tiles. */
export const icon = new LabIcon({
  name: "xfbench:tiles",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16">
    <rect x="2" y="2" width="9" height="9" rx="1.5" fill="#1976d2"/>
    <rect x="13" y="2" width="9" height="9" rx="1.5" fill="#64b5f6"/>
    <rect x="2" y="13" width="9" height="9" rx="1.5" fill="#64b5f6"/>
    <rect x="13" y="13" width="9" height="9" rx="1.5" fill="#f57c00"/>
  </svg>`,
});
