-- Fills a server with every type in every encoding. The sample files were saved after
--   redis-cli EVAL "$(cat fill.lua)" 0
-- on the server that each is named after. With one argument it also sets field deadlines.
local call, far = redis.call, 4102444800000
local long = string.rep("compressible ", 8)
local numbers = {
  "0", "12", "13", "-1", "127", "128", "-128", "4095", "-4096", "4096", "32767", "-32769", "8388607",
  "-8388609", "2147483647", "2147483648", "-9223372036854775808", "9223372036854775807", "007", "1.5", "",
}

for index, number in ipairs(numbers) do
  call("SET", "string:" .. number, number)
  call("RPUSH", "list:small", number)
  call("HSET", "hash:small", number, index)
  call("SADD", "set:small", number)
  call("ZADD", "zset:small", (index - 9) / 4, number)
end
call("SET", "string:binary\0\255", "\0\r\n\255")
call("SET", "string:long", string.rep("a", 70000))
call("SET", "string:expiring", "v")
call("PEXPIREAT", "string:expiring", string.format("%d", far + 123))
call("SADD", "set:int16", 1, -2, 300)
call("SADD", "set:int32", 1, -70000)
call("SADD", "set:int64", 1, "-9000000000")
call("ZADD", "zset:small", "inf", "top", "-inf", "bottom", "1e-300", "tiny")
for _, length in ipairs({ 63, 64, 253, 254, 4095, 4096, 16377, 16378, 16379, 20000 }) do
  call("RPUSH", "list:large", string.rep("x", length), length)
  call("XADD", "stream:wide", length .. "-1", "text", string.rep("y", length))
end
for index = 1, 5 do
  call("HSET", "hash:large", "field" .. index, long .. index)
  call("SADD", "set:large", long .. index)
  call("ZADD", "zset:large", index / 3, long .. index)
end
for index = 1, 230 do
  if index % 50 == 0 then
    call("XADD", "stream:long", index * 1e9 .. "-0", "other", numbers[index / 50], "name", "")
  else
    call("XADD", "stream:long", index * 1e9 .. "-" .. 1000 - index, "n", index)
  end
end
call("XADD", "stream:long", "18446744073709551615-5", "n", "last")
call("XDEL", "stream:long", "1000000000-999", "120000000000-880")
call("XADD", "stream:empty", "MAXLEN", 0, "7-7", "n", 1)
call("PEXPIREAT", "stream:empty", string.format("%d", far))
if ARGV[1] then
  call("HPEXPIREAT", "hash:small", string.format("%d", far + 1), "FIELDS", 1, "12")
  call("HPEXPIREAT", "hash:large", string.format("%d", far + 2), "FIELDS", 1, "field2")
  call("HPEXPIREAT", "hash:large", string.format("%d", far + 3), "FIELDS", 1, "field3")
end
call("SELECT", 15)
call("SET", "elsewhere", "v")
