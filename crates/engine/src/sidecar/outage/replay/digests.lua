-- Telling whether the upstream has a value of which the node sent a digest. `digest.rs` takes the same.
-- luacheck: read globals sizes

local digests = {}
local call = redis.call

--- A sum over a collection's elements, so that their order in memory does not matter.
---@param key string
---@param kind string
---@return number
local function sum_of(key, kind)
  local sum = 0
  ---@param text string
  local function add(text)
    sum = (sum + tonumber(redis.sha1hex(text):sub(1, 12), 16)) % 2 ^ 48
  end
  if kind == 'hash' then
    local words = call('HGETALL', key)
    for at = 1, #words, 2 do
      add(#words[at] .. ':' .. words[at] .. words[at + 1])
    end
  elseif kind == 'list' then
    for at, element in ipairs(call('LRANGE', key, 0, -1)) do
      add(at .. ':' .. element)
    end
  elseif kind == 'set' then
    for _, member in ipairs(call('SMEMBERS', key)) do
      add(member)
    end
  elseif kind == 'zset' then
    local words = call('ZRANGE', key, 0, -1, 'WITHSCORES')
    for at = 1, #words, 2 do
      local score = tonumber(words[at + 1])
      add(words[at] .. struct.pack('<d', score ~= 0 and score or 0))
    end
  end
  return sum
end

--- A digest is a string's SHA-1, or `type:length:sum`. Without a sum, type and length decide.
---@param digest string
---@param key string
---@param kind string
---@param text string?
---@return boolean
function digests.fits(digest, key, kind, text)
  local seen_kind, length, sum = digest:match('^(%a+):(%d+):(%d*)$')
  if not seen_kind then
    return text ~= nil and redis.sha1hex(text) == digest
  end
  return kind == seen_kind
    and sizes.length(key, kind) == tonumber(length)
    and (sum == '' or sum_of(key, kind) == tonumber(sum))
end

return digests
