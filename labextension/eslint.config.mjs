// Run from the root of the repository, since it also covers the widget's own modules.
import js from "@eslint/js";
import globals from "globals";
import tseslint from "typescript-eslint";

export default tseslint.config(
  {
    files: ["labextension/src/*.ts"],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: {
      parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname },
    },
  },
  {
    files: ["xfbench/widgets/static/*.js"],
    extends: [js.configs.recommended],
    languageOptions: { globals: globals.browser },
  },
);
