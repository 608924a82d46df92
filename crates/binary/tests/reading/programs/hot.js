function hot(n) {
  let sum = 0;
  for (let i = 0; i < n; i++)
    sum = (sum * 31 + i) | 0;
  return sum;
}
%PrepareFunctionForOptimization(hot);
hot(100);
%OptimizeFunctionOnNextCall(hot);
hot(100);
console.log(process.pid);
