-- Does nothing but build trees and drop them, for as many rounds as the argument says.
local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end

for _ = 1, ... do
  for _ = 1, 8 do tree(14) end
end
