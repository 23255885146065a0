-- Leaves a stamp unless a later one is there, since a dead connection may deliver this call late.

---@type string, string, string, string
local key, field, stamp, expires_at = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local STAMPED_AT = 14

local other = stamp ~= '' and redis.call('HGET', key, field)
if not other or struct.unpack('>I6', other, STAMPED_AT) <= struct.unpack('>I6', stamp, STAMPED_AT) then
  redis.call('HSET', key, field, stamp)
  redis.call('PEXPIREAT', key, expires_at)
end
