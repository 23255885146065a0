-- Applies a batch of outage writes and, in the same step, notes under the node's marker how far it
-- got and what lost. A batch that is sent again is therefore skipped.
--
-- KEYS[1] is the marker. ARGV has the fixed arguments below, the keys of staged values, and then each
-- change's text and commands. The rest of each change is packed in `headers`.
--
-- The reply is the last sequence number applied, and the conflicts that the node has yet to record:
-- {sequence, index, reason}, and for an upstream value that was overwritten also {type, text or DUMP
-- payload, full length, deadline}.
-- luacheck: read globals rules sizes stamps

local call, argv = redis.call, ARGV
-- The sequence numbers up to which the lane must have been applied, the node has recorded the
-- conflicts, and writes were sent before.
local after, recorded, sent_before = tonumber(argv[1]), tonumber(argv[2]), argv[3]
local marker_lifetime, last_text_byte, kept_bytes = argv[4], argv[5], tonumber(argv[6])
local FIRST_FOR_STAMPS, LAST_FOR_STAMPS, FIRST_STAGED = 7, 12, 15
local headers, first_word = argv[13], FIRST_STAGED + tonumber(argv[14])

local LEAD, DETAILS = '<I4Bc1dI4c0Bc0c8c19I4c0', '<BBBBBBI4I4I4I4dd'
-- The codes of `Shortcut` in `batch.rs`.
local NONE, IF_MISSING, IF_EQUAL = 0, 1, 2
local MOST_DUMPED = 1000
-- The node sizes a batch by what it expects to find. Past so many microseconds of other work, the
-- rest is left for another call.
local MOST_SURPRISE, BYTES_PER_MICROSECOND, CHANGE_MICROSECONDS = 1500, 400, 6

local marker = call('HMGET', KEYS[1], 'applied', 'doubt')
local applied = tonumber(marker[1]) or 0
-- Without the marker nobody knows whether what was sent before has been applied.
local doubt_text = marker[2] or sent_before
local doubt = tonumber(doubt_text)

-- The field is named for how far replay has come, so that a late request to clear it takes no others.
local conflicts_field = 'conflicts:' .. (marker[1] or '')
local stored = call('HGET', KEYS[1], conflicts_field)
---@type table[]
local conflicts = {}
for _, conflict in ipairs(stored and cmsgpack.unpack(stored) or {}) do
  conflicts[#conflicts + 1] = conflict[1] > recorded and conflict or nil
end
if applied < after then
  return { applied, conflicts }
end

-- These fail now, before anything has changed, if the marker may not be written or a value not renamed.
call('HSET', KEYS[1], 'doubt', doubt_text)
call('PEXPIRE', KEYS[1], marker_lifetime)
for at = FIRST_STAGED, first_word - 1 do
  if call('PTTL', argv[at]) < 0 then
    call('UNLINK', argv[at])
    return redis.error_reply('OOM a staged value was evicted')
  end
  call('RENAME', argv[at], argv[at])
end

local has_rivals, surprise = stamps.open(unpack(argv, FIRST_FOR_STAMPS, LAST_FOR_STAMPS)), 0

--- The key's type, and if it is a string, its text or more of it than any text in a batch has.
---@param key string
---@return string, string?
local function look_at(key)
  local text = redis.pcall('GETRANGE', key, '0', last_text_byte)
  if type(text) == 'string' and text ~= '' then
    surprise = surprise + #text / BYTES_PER_MICROSECOND
    return 'string', text
  end
  local kind = call('TYPE', key).ok
  return kind, kind == 'string' and call('GET', key) or nil
end

---@param change Change
---@param kind string
---@param text string?
local function record_overwritten(change, kind, text)
  local key = change.key
  local payload = text or sizes.dump(key, kind, MOST_DUMPED, kept_bytes)
  local length = text and (#text < kept_bytes and #text or sizes.length(key, kind)) or payload and #payload or -1
  -- A transaction cannot stop early, so it keeps less.
  local kept = (payload or ''):sub(1, surprise < 4 * MOST_SURPRISE and kept_bytes or 256)
  -- The value is copied into the marker and the reply.
  surprise = surprise + CHANGE_MICROSECONDS + 4 * #kept / BYTES_PER_MICROSECOND
  local deadline = call('PEXPIRETIME', key)
  conflicts[#conflicts + 1] = { change.sequence, change.index, 'overwritten', kind, kept, length, deadline }
end
rules.open(look_at, record_overwritten)

--- Where the next change lies in `headers` and in ARGV.
local header_at, word_at = 1, first_word

---@return Change
local function read_change()
  local size, _, bucket, sequence, key, deadline, field, stamp, digest, details_at =
    struct.unpack(LEAD, headers, header_at)
  local act, seen, expired, restarted, old_passed, in_flight, followers, index, base_words, words, old_deadline,
    cut_at = struct.unpack(DETAILS, headers, details_at)
  local text, start = argv[word_at], word_at + 1
  header_at, word_at = header_at + size, start + words
  return {
    act = act, seen = seen, digest = digest, sequence = sequence, index = index, followers = followers,
    key = key, text = text, deadline = deadline, old_deadline = old_deadline, cut_at = cut_at,
    has_expired = expired == 1, has_restarted = restarted == 1, old_deadline_passed = old_passed == 1,
    was_in_flight = in_flight == 1, is_in_doubt = sequence <= doubt, bucket = bucket, field = field, stamp = stamp,
    base_start = start, commands_start = start + base_words, commands_end = word_at,
  }
end

--- The reason that `decide` gives, or the upstream's error.
---@param decide fun(change: Change): string?
---@param change Change
---@return string?
local function attempt(decide, change)
  local succeeded, result = pcall(decide, change)
  if succeeded then
    return result
  end
  return 'rejected ' .. tostring(type(result) == 'table' and result.err or result)
end

--- Applies a change, unless there is already a reason for it to lose.
---@param change Change
---@param reason string?
local function settle(change, reason)
  reason = reason or attempt(rules.apply, change)
  if reason then
    pcall(rules.concede, change)
    conflicts[#conflicts + 1] = { change.sequence, change.index, reason }
  end
end

--- A transaction wins or loses whole.
---@param first Change
local function apply_transaction(first)
  ---@type Change[], table<string, boolean>, table<integer, string>
  local changes, is_judged, reasons = {}, {}, {}
  for number = 1, first.followers + 1 do
    local change = number == 1 and first or read_change()
    changes[number] = change
    if not is_judged[change.key] then
      is_judged[change.key] = true
      local reason = attempt(rules.judge, change)
      -- As in EXEC, a command's own error does not undo the others.
      reasons[number] = reason and not reason:find('^rejected') and reason or nil
    end
  end
  local has_lost = next(reasons) ~= nil
  for number, change in ipairs(changes) do
    local loses = has_lost and not rules.survives_its_transaction(change)
    settle(change, loses and (reasons[number] or 'transaction') or nil)
  end
end

local try, sha1hex, has_if_equal = redis.pcall, redis.sha1hex, true

--- The reply of SET with a deadline, if there is one, and with these conditions.
---@param key string
---@param text string
---@param deadline string
---@param ... string
---@return table|false
local function set(key, text, deadline, ...)
  if deadline == '' then
    return try('SET', key, text, ...)
  end
  return try('SET', key, text, 'PXAT', deadline, ...)
end

--- Sets a text if the key is as the node expects it. Anything else is for the rules to judge.
---@param shortcut integer
---@param key string
---@param text string
---@param deadline string
---@param digest string
---@return table|false|nil
local function set_if_expected(shortcut, key, text, deadline, digest)
  if shortcut == IF_MISSING then
    return set(key, text, deadline, 'NX')
  elseif shortcut == IF_EQUAL and has_if_equal then
    local reply = set(key, text, deadline, 'IFEQ', digest)
    -- It came with Redis 8.4 and Valkey 8.1.
    has_if_equal = not (reply and reply.err and reply.err:find('syntax'))
    if has_if_equal then
      return reply
    end
  end
  local _, found = look_at(key)
  return found and (shortcut == IF_EQUAL and found or sha1hex(found)) == digest and set(key, text, deadline)
end

local reached, last_header = applied, #headers
local unpack_header, rivals_stamp, leave_stamp = struct.unpack, stamps.of_rivals, stamps.leave
while header_at <= last_header and surprise < MOST_SURPRISE do
  local size, shortcut, bucket, sequence, key, deadline, field, stamp, digest = unpack_header(LEAD, headers, header_at)
  local reply = shortcut ~= NONE
    and sequence > applied
    and not (has_rivals and rivals_stamp(bucket, field))
    and set_if_expected(shortcut, key, argv[word_at], deadline, digest)
  if reply and reply.ok then
    leave_stamp(bucket, field, stamp)
    header_at, word_at, reached = header_at + size, word_at + 1, sequence
  elseif sequence <= applied then
    read_change()
  else
    local change = read_change()
    if change.followers == 0 then
      settle(change)
    else
      apply_transaction(change)
    end
    reached, surprise = sequence, surprise + (shortcut ~= NONE and CHANGE_MICROSECONDS or 0)
  end
end

if reached > applied then
  local digits = ('%.0f'):format(reached)
  call('HSET', KEYS[1], 'applied', digits)
  if #conflicts > 0 then
    call('HSET', KEYS[1], 'conflicts:' .. digits, cmsgpack.pack(conflicts))
  end
  if stored then
    call('HDEL', KEYS[1], conflicts_field)
  end
end
stamps.write()
for at = FIRST_STAGED, first_word - 1 do
  call('UNLINK', argv[at])
end
return { reached, conflicts }
