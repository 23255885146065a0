-- Measuring an upstream value before reading it, so that no script reads a huge one.

local sizes = {}

---@type table<string, string>
local length_commands = {
  string = 'STRLEN', hash = 'HLEN', list = 'LLEN', set = 'SCARD', zset = 'ZCARD', stream = 'XLEN',
}

--- A value's bytes or elements. A module's type counts as endless.
---@param key string
---@param kind string
---@return number
function sizes.length(key, kind)
  local command = length_commands[kind]
  return command and redis.call(command, key) or math.huge
end

--- A collection's `DUMP` payload, unless it is too large.
---@param key string
---@param kind string
---@param most_elements number
---@param most_bytes number
---@return string|false
function sizes.dump(key, kind, most_elements, most_bytes)
  if kind == 'string' or sizes.length(key, kind) > most_elements then
    return false
  end
  -- In memory a value takes more than its bytes. Not every user may ask how much.
  local bytes = redis.pcall('MEMORY', 'USAGE', key)
  return (type(bytes) ~= 'number' or bytes <= 2 * most_bytes) and redis.call('DUMP', key)
end

return sizes
