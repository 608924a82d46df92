while true do
  local words = {}
  for n = 1, 12 do words[n] = ("%x/%d"):format(n * 7919 % 101, n // 3):upper():rep(n % 4 + 1) end
  table.sort(words)
  table.concat(words, " "):gsub("%d+", function(digits) return math.floor(digits ^ 0.5) end)
end
