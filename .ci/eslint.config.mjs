// The rules that tsc doesn't cover, for the script of the report's page.
const rules = ["eqeqeq", "no-eval", "no-new-func", "no-shadow", "no-undef", "no-unreachable", "no-unused-vars", "no-var", "prefer-const"];

export default [
  {
    languageOptions: { ecmaVersion: 2020, sourceType: "script", globals: { document: "readonly" } },
    rules: {
      ...Object.fromEntries(rules.map((rule) => [rule, "error"])),
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property, message: "Data must stay text." })),
      ],
    },
  },
];
