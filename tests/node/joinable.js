// An ESLint rule. page.cmake makes one script of the page's modules: it deletes their imports and
// joins them by file name, with main.js last. This refuses what would mean something else then.

import globals from "globals";

/** @type {Map<string, string>} the file that has each top-level name, among those linted so far */
const owners = new Map();

/** @type {import("eslint").Rule.RuleModule} */
export const joinable = {
  create(context) {
    const { sourceCode, filename } = context;

    /**
     * @param {import("estree").Node} node
     * @param {string} message
     */
    const refuse = (node, message) => context.report({ node, message });

    /** @param {import("eslint").Scope.Variable} variable one of the module's own */
    function checkName({ name, identifiers }) {
      const owner = owners.get(name) ?? filename;
      if (owner !== filename)
        refuse(identifiers[0], `The modules share one scope, and ${owner} has ${name} too.`);
      if (name in globals.browser)
        refuse(identifiers[0], `This would hide the browser's ${name} from every module.`);
      owners.set(name, owner);
    }

    /** @param {import("eslint").Scope.Variable} variable an imported one */
    function checkUses({ references }) {
      if (filename.endsWith("/main.js")) return;
      for (const { from, identifier } of references)
        if (from.variableScope.type === "module")
          refuse(identifier, "Its module may run after this one: use it only inside a function.");
    }

    return {
      "ImportDefaultSpecifier, ImportNamespaceSpecifier, ImportExpression, ExportDefaultDeclaration, ExportAllDeclaration, ExportSpecifier":
        (/** @type {import("estree").Node} */ node) =>
          refuse(node, "Export declarations, and import them by name."),
      ImportSpecifier(node) {
        if (sourceCode.getText(node) !== node.local.name) refuse(node, "An import cannot be renamed.");
      },
      ImportDeclaration(node) {
        if (!/^\.\/\w+\.js$/.test(`${node.source.value}`))
          refuse(node, "Only this folder's modules are joined.");
      },
      Program(program) {
        const imports = program.body.filter((node) => node.type === "ImportDeclaration");
        const deleted = sourceCode.text.match(/^import [^;]*;/gm) ?? [];
        if (deleted.join() !== imports.map((node) => sourceCode.getText(node)).join())
          refuse(program, "From a line that starts with `import ` to the next `;` must be one import.");
        if (/<\/script|<!--/i.test(sourceCode.text))
          refuse(program, "This text would break the script element.");
        for (const variable of sourceCode.scopeManager.acquire(program, true)?.variables ?? []) {
          if (variable.defs[0].type === "ImportBinding") checkUses(variable);
          else checkName(variable);
        }
      },
    };
  },
};
