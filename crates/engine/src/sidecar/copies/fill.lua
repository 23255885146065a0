-- Reads a key of any type in one step: {PTTL, the upstream's time in ms, text, DUMP payload}.
-- A key that is missing or too large comes with neither text nor payload.
-- luacheck: read globals sizes

---@type string
local key = KEYS[1]
local most_bytes, most_elements = tonumber(ARGV[1]), tonumber(ARGV[2])

local ttl = redis.call('PTTL', key)
if ttl == -2 then
  return { ttl }
end
local kind = redis.call('TYPE', key).ok
if kind == 'string' then
  return { ttl, 0, sizes.length(key, kind) <= most_bytes and redis.call('GET', key) }
end
local time = redis.call('TIME')
return { ttl, time[1] * 1000 + math.floor(time[2] / 1000), false, sizes.dump(key, kind, most_elements, most_bytes) }
