function leaf(x) {
  for (let i = 0; i < 100000; i++) x = (Math.imul(x, 1103515245) + i) | 0;
  return x;
}
function outer() {
  let x = 1;
  for (let i = 0; i < 2000; i++) x = leaf(x);
  return x;
}
outer();
console.log(process.pid);
