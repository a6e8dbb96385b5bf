// Runs the module that check.rs builds. A panic in it ends this with an error.
import { readFileSync } from "node:fs";

const print = (text, len) =>
  console.log(new TextDecoder().decode(new Uint8Array(instance.exports.memory.buffer, text >>> 0, len)));
const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]), { host: { print } });
instance.exports.run();
