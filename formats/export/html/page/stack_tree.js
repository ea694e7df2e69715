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
 * @property {Int32Array} firstStack the stacks through `p` are `firstStack[p]` up to `firstStack[end[p]]`
 * @property {number} stackCount
 * @property {Int32Array} leaf the point at which each stack ends
 * @property {number} depth of the deepest stack
 */

/**
 * @param {Int32Array} parents each less than its child
 * @returns {{place: Int32Array, size: Int32Array}} in depth-first order, and of the subtree
 */
function depthFirstOrder(parents) {
  const size = new Int32Array(parents.length).fill(1);
  for (let point = parents.length - 1; point > 0; point--) size[parents[point]] += size[point];
  const place = new Int32Array(parents.length);
  const taken = new Int32Array(parents.length);
  for (let point = 1; point < parents.length; point++) {
    place[point] = place[parents[point]] + 1 + taken[parents[point]];
    taken[parents[point]] += size[point];
  }
  return { place, size };
}

/**
 * @param {{parent: Int32Array, frame: Int32Array}} points as the file has them
 * @param {Int32Array} keys of the frames
 * @param {Int32Array} sampled each sample's point, which is replaced by the number of its stack
 * @returns {StackTree}
 */
export function buildStackTree(points, keys, sampled) {
  const pointCount = points.parent.length;
  const { place, size } = depthFirstOrder(points.parent);
  const [parent, frame, key, end, depths] = [0, 1, 2, 3, 4].map(() => new Int32Array(pointCount));
  let depth = 0;
  end[0] = pointCount;
  for (let point = 1; point < pointCount; point++) {
    parent[place[point]] = place[points.parent[point]];
    frame[place[point]] = points.frame[point];
    key[place[point]] = keys[points.frame[point]];
    end[place[point]] = place[point] + size[point];
    depth = Math.max(depth, (depths[point] = depths[points.parent[point]] + 1));
  }

  const firstStack = new Int32Array(pointCount + 1);
  for (const point of sampled) firstStack[place[point] + 1] = 1;
  for (let point = 0; point < pointCount; point++) firstStack[point + 1] += firstStack[point];
  const stackCount = firstStack[pointCount];
  const leaf = new Int32Array(stackCount);
  for (let i = 0; i < sampled.length; i++) {
    const point = place[sampled[i]];
    sampled[i] = firstStack[point];
    leaf[sampled[i]] = point;
  }
  return { pointCount, parent, frame, key, end, firstStack, stackCount, leaf, depth };
}
