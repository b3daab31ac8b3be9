// Sizes, durations and ranges, written as the command line writes them.

export const number = (value) => value.toLocaleString("en-US");
export const countOf = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const moment = (time) => `${new Date(time).toISOString().slice(0, 16).replace("T", " ")} UTC`;
export const percent = (share) => `${Math.floor(share * 100 + 1e-9)}%`;

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [length, name] = units.find(([unit]) => seconds >= 2 * unit) ?? [1, "s"];
  return `${Math.round(seconds / length)} ${name}`;
}

export function showRanges(numbers) {
  const runs = [];
  for (const each of [...numbers].sort((a, b) => a - b)) {
    if (runs.at(-1)?.[1] === each - 1) runs.at(-1)[1] = each;
    else runs.push([each, each]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
}

export const between = (a, b) => Array.from({ length: Math.abs(a - b) + 1 }, (_, n) => Math.min(a, b) + n);

// Null unless the text is a range of these chunks.
export function parseRanges(text, count) {
  const parts = text.trim() ? text.split(",").map((part) => part.match(/^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/)) : [];
  const runs = parts.map((part) => part && [Number(part[1]), Number(part[2] ?? part[1])]);
  if (!runs.every((run) => run && run[0] <= run[1] && run[1] < count)) return null;
  return new Set(runs.flatMap(([first, last]) => between(first, last)));
}
