import js from "@eslint/js";
import globals from "globals";
import { joinable } from "./joinable.js";

const NAMES_STAY_TEXT = "Names come from strangers: build nodes, and never parse a string as HTML.";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error", "no-var": "error", "no-shadow": "error" } },
  {
    files: ["formats/export/html/page/*.js"],
    languageOptions: { globals: globals.browser },
    plugins: { page: { rules: { joinable } } },
    rules: {
      "page/joinable": "error",
      "no-eval": "error",
      "no-new-func": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "write"].map((property) => ({
          property,
          message: NAMES_STAY_TEXT,
        })),
      ],
    },
  },
  { files: ["tests/node/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
