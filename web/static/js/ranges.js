// Sets of ranks, written as ranges: "0-63,96".

/** @param {string} text */
export function expand(text) {
  const ranks = [];
  for (const [first, last] of parse(text)) {
    for (let rank = first; rank <= last; rank++) ranks.push(rank);
  }
  return ranks;
}

/**
 * @param {string} text
 * @param {number} rank
 */
export function holds(text, rank) {
  return parse(text).some(([first, last]) => first <= rank && rank <= last);
}

/** @param {string} text */
function parse(text) {
  if (!text) return [];
  return text.split(",").map((range) => {
    const [first, last = first] = range.split("-").map(Number);
    return [first, last];
  });
}
