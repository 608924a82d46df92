-- Calls, tables, strings, sorting and garbage, for as many rounds as the argument says.
local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end

local function nodes(node)
  return node[1] and 1 + nodes(node[1]) + nodes(node[2]) or 1
end

local function commonest_word(length)
  local words, counts, distinct = {}, {}, {}
  for i = 1, length do words[i] = string.format("w%x", math.random(5000)) end
  for word in table.concat(words, " "):gmatch("%w+") do counts[word] = (counts[word] or 0) + 1 end
  for word in pairs(counts) do distinct[#distinct + 1] = word end
  table.sort(distinct, function(a, b) return counts[a] > counts[b] or counts[a] == counts[b] and a < b end)
  return counts[distinct[1]]
end

local function primes(limit)
  local composite, found, harmonic = {}, 0, 0.0
  for n = 2, limit do
    if not composite[n] then
      found, harmonic = found + 1, harmonic + 1 / n
      for multiple = n * n, limit, n do composite[multiple] = true end
    end
  end
  return found + math.floor(harmonic)
end

math.randomseed(1)
local sum = 0
for _ = 1, ... do
  sum = sum + fibonacci(26) + nodes(tree(15)) + commonest_word(30000) + primes(200000)
end
print(sum)
