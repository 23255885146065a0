#!lua
-- Uses each command that replay needs for itself, so that a missing right shows before an outage.
-- It leaves nothing behind.

---@type string
local key = KEYS[1]

redis.call('HSET', key, 'probe', '1')
redis.call('PEXPIRE', key, '1000')
redis.call('PEXPIREAT', key, redis.call('PEXPIRETIME', key))
redis.call('HMGET', key, 'probe')
redis.call('HGET', key, 'probe')
redis.call('HEXISTS', key, 'probe')
redis.call('HLEN', key)
redis.call('HDEL', key, 'none')
redis.call('TYPE', key)
redis.call('DUMP', key)
return redis.call('UNLINK', key)
