/** Starts `kedi lsp` for Kedi files, and again when the setting that names the command changes. */

const { window, workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function start() {
  const command = workspace.getConfiguration("kedi").get("path") || "kedi";
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "kedi" }));
  client = new LanguageClient("kedi", "Kedi", { command, args: ["lsp"] }, { documentSelector });
  try {
    await client.start();
  } catch {
    window.showErrorMessage(
      `"${command} lsp" did not start. Install Kedi with its lsp extra, and set kedi.path to its kedi command.`,
    );
  }
}

async function stop() {
  if (client?.isRunning()) {
    await client.dispose();
  }
}

exports.activate = (context) => {
  let started = start();
  context.subscriptions.push(
    workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("kedi.path")) {
        started = started.then(stop).then(start);
      }
    }),
  );
  return started;
};

exports.deactivate = stop;
