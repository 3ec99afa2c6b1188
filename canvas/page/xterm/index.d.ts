// For the type checker only. The server answers this folder with the xterm.js that NiceGUI ships.

export { FitAddon } from "@xterm/addon-fit";
export { Terminal } from "@xterm/xterm";
