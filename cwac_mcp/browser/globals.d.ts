// The globals of the isolated world. Each script adds its functions to `cwac`.
// biome-ignore-all lint/suspicious/noExplicitAny: the scripts in .unchecked-javascript and axe's internals have no types.
declare var cwac: Record<string, any>;
declare var axe: Record<string, any>;
