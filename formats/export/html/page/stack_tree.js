// All the stacks as one tree of frames, in depth-first order. The sampled stacks are numbered in
// that order too, so those that pass through any point of the tree are one range of numbers, and
// what they cost is the difference of two running sums.

/**
 * Point 0 is the root, and has no frame.
 * @typedef {object} StackTree
 * @property {number} pointCount
 * @property {Int32Array} parent
 * @property {Int32Array} frame
 * @property {Int32Array} key that of the frame
 * @property {Int32Array} end the point after its last descendant
 * @property {Int32Array} firstStack of those through it
 * @property {Int32Array} endStack the one after the last of those
 * @property {number} stackCount
 * @property {Int32Array} leaf the point at which each stack ends
 * @property {number} depth of the deepest stack
 */

/** @param {number} count */
export function emptyPoints(count) {
  const [parent, frame, key, end, firstStack, endStack] = Array.from(
    { length: 6 },
    () => new Int32Array(count),
  );
  return { parent, frame, key, end, firstStack, endStack };
}

/**
 * The file has the stacks sorted, each without the outer frames that it shares with the one before,
 * so the points come in depth-first order.
 * @param {() => number} next gives the file's next number
 * @param {{stacks: number, points: number}} counts
 * @param {Int32Array} keys of the frames
 * @param {Int32Array[]} users lists of stacks, whose numbers in the file are replaced by those in the tree
 * @returns {StackTree}
 */
export function readStackTree(next, counts, keys, users) {
  const pointCount = counts.points + 1;
  const points = emptyPoints(pointCount);
  const { parent, frame, key, end, firstStack, endStack } = points;
  const [leaf, renumbered] = [0, 1].map(() => new Int32Array(counts.stacks));
  const path = [0];
  let [point, stackCount, depth] = [1, 0, 0];
  const leave = (/** @type {number} */ left) => {
    end[left] = point;
    endStack[left] = stackCount;
  };
  for (let i = 0; i < counts.stacks; i++) {
    const [number, shared, added] = [next(), next(), next()];
    path.splice(shared + 1).forEach(leave);
    for (const past = point + added; point < past; point++) {
      parent[point] = path[path.length - 1];
      frame[point] = next();
      key[point] = keys[frame[point]];
      firstStack[point] = stackCount;
      path.push(point);
    }
    // A stack that adds nothing reads the same as the one before.
    if (added) leaf[stackCount++] = point - 1;
    renumbered[number] = stackCount - 1;
    depth = Math.max(depth, shared + added);
  }
  path.forEach(leave);
  for (const stacks of users) for (let i = 0; i < stacks.length; i++) stacks[i] = renumbered[stacks[i]] ?? -1;
  return { ...points, pointCount, stackCount, leaf: leaf.subarray(0, stackCount), depth };
}
