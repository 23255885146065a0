-- Reading other nodes' stamps and leaving this node's. `stamps.rs` says what they are.

local stamps = {}
local call = redis.call
local MOST_ARGUMENTS = 4000

---@type string, string, string, string, boolean
local node, stem, earlier_stem, expire_at, lists_writers
--- The periods in which another node has stamped, latest first.
---@type string[]
local rivals_stems = {}
--- What this call has yet to write: by field, and as each bucket's fields and values.
---@type table<string, string>, table<string, string[]>
local unwritten, buckets = {}, {}

--- Takes the node, how the keys start, the node's idea of the time, a period's length, how long after
--- its start it expires, and whether periods list their writers. Returns whether another node may have stamped.
---@param ... string
---@return boolean
function stamps.open(...)
  local prefix, now, length, lifetime, lists = select(2, ...)
  -- A call may run long after it was sent.
  local seconds = redis.pcall('TIME')[1]
  local number = math.floor((seconds and seconds * 1000 or now) / length)
  node, stem, earlier_stem = ..., prefix .. number .. ':', prefix .. (number - 1) .. ':'
  expire_at, lists_writers = ('%.0f'):format(number * length + lifetime), lists == '1'
  for _, period in ipairs({ stem, earlier_stem }) do
    local writers = period .. 'writers'
    if not lists_writers or call('HLEN', writers) > call('HEXISTS', writers, node) then
      rivals_stems[#rivals_stems + 1] = period
    end
  end
  return #rivals_stems > 0
end

--- A field's latest stamp, if it may be another node's.
---@param bucket string
---@param field string
---@return string?
function stamps.of_rivals(bucket, field)
  if #rivals_stems == 0 then
    return nil
  end
  -- This node's own stamp in the present period hides an earlier one.
  return unwritten[field]
    or call('HGET', stem .. bucket, field)
    or rivals_stems[#rivals_stems] == earlier_stem and call('HGET', earlier_stem .. bucket, field)
    or nil
end

--- A field's latest stamp, whoever left it.
---@param bucket string
---@param field string
---@return string?
function stamps.of_anyone(bucket, field)
  return unwritten[field] or call('HGET', stem .. bucket, field) or call('HGET', earlier_stem .. bucket, field) or nil
end

---@param bucket string
---@param field string
---@param stamp string
function stamps.leave(bucket, field, stamp)
  local list = buckets[bucket]
  if not list then
    list = {}
    buckets[bucket] = list
  end
  local count = #list
  list[count + 1], list[count + 2], unwritten[field] = field, stamp, stamp
end

function stamps.write()
  if lists_writers and next(buckets) then
    call('HSET', stem .. 'writers', node, '')
    call('PEXPIREAT', stem .. 'writers', expire_at)
  end
  for bucket, list in pairs(buckets) do
    local key = stem .. bucket
    for from = 1, #list, MOST_ARGUMENTS do
      call('HSET', key, unpack(list, from, math.min(#list, from + MOST_ARGUMENTS - 1)))
    end
    call('PEXPIREAT', key, expire_at)
  end
end

return stamps
