function churn(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0; // hot line
  return sum;
}
const start = process.cpuUsage().user;
while (process.cpuUsage().user - start < 500000) churn(1000000);
