-- Gives a collection's DUMP payload, or nothing if it is missing or past ARGV's elements and bytes.
-- luacheck: read globals sizes

---@type string
local key = KEYS[1]

return sizes.dump(key, redis.call('TYPE', key).ok, tonumber(ARGV[1]), tonumber(ARGV[2]))
