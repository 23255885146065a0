#!lua flags=no-writes
-- Reads a key of any type in one step: {PTTL, the upstream's time in ms, text, DUMP payload}.
-- A key that is missing or too large comes with neither text nor payload.

---@type string
local key = KEYS[1]
local most_bytes, most_elements = tonumber(ARGV[1]), tonumber(ARGV[2])

---@type table<string, string>
local length_commands = { hash = 'HLEN', list = 'LLEN', set = 'SCARD', zset = 'ZCARD', stream = 'XLEN' }

local ttl = redis.call('PTTL', key)
if ttl == -2 then
  return { ttl }
end
local kind = redis.call('TYPE', key).ok
if kind == 'string' then
  return { ttl, 0, redis.call('STRLEN', key) <= most_bytes and redis.call('GET', key) }
end
if not length_commands[kind] or redis.call(length_commands[kind], key) > most_elements then
  return { ttl }
end
local bytes = redis.pcall('MEMORY', 'USAGE', key)
if type(bytes) == 'number' and bytes > 2 * most_bytes then
  return { ttl }
end
local time = redis.call('TIME')
return { ttl, time[1] * 1000 + math.floor(time[2] / 1000), false, redis.call('DUMP', key) }
