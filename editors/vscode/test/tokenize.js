/** Reads a JSON list of sources, and writes each line's tokens as VS Code's own engine and Python grammar give them. */

const { readFileSync } = require("node:fs");
const { join } = require("node:path");
const oniguruma = require("vscode-oniguruma");
const textmate = require("vscode-textmate");

const GRAMMARS = {
  "source.kedi": "kedi.tmLanguage.json",
  "source.python": "node_modules/tm-grammars/grammars/python.json",
};

async function main() {
  await oniguruma.loadWASM(readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
  const registry = new textmate.Registry({
    onigLib: Promise.resolve(oniguruma),
    loadGrammar: async (scope) => GRAMMARS[scope] && require(join(__dirname, "..", GRAMMARS[scope])),
  });
  const grammar = await registry.loadGrammar("source.kedi");
  const tokenized = JSON.parse(readFileSync(0, "utf-8")).map((source) => {
    let state = textmate.INITIAL;
    return source.split("\n").map((line) => {
      const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
      state = ruleStack;
      return tokens.map(({ startIndex, endIndex, scopes }) => [line.slice(startIndex, endIndex), scopes]);
    });
  });
  console.log(JSON.stringify(tokenized));
}

main();
