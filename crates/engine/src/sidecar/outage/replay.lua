#!lua
-- Applies a batch of outage writes by the recovery rules and, in the same step, notes under the
-- node's marker how far it got and what lost. A batch that is sent again is therefore skipped.
--
-- KEYS[1] is the marker. ARGV has eight fixed arguments, then for each change:
--   1 a packed header, followed by the digest of what the node had seen
--   2 the key
--   3 the text to set, or its SHA-1 if it has expired
--   4 the deadline, or ''
--   5 the key's stamp field
--   6 the stamp to leave
--   and its commands, each as its length and its words: first those that rebuild the held value.
--
-- The reply lists conflicts: {sequence, index, reason}, and for an upstream value that was
-- overwritten also {type, text or DUMP payload, full length, deadline}.

local call, argv = redis.call, ARGV
local last_sequence, sent_before, marker_lifetime = argv[1], argv[2], argv[3]
local stamps_stem, earlier_stem, stamps_expire_at = argv[4], argv[5], argv[6]
local node, lists_writers = argv[7], argv[8] == '1'
local FIRST_CHANGE, CHANGE_WIDTH, STAMP_BYTES = 9, 6, 19

local SET_TEXT, REFILL, DELETE, EDIT, DEADLINE = 0, 2, 3, 4, 5
-- 0 is a key that the node had not seen.
local GUESSED, ABSENT, SHORT_TEXT, DIGEST, WHOLE_RECORD = 1, 2, 3, 4, 5
local MOST_DIGESTED, MOST_DUMPED, MOST_ARGUMENTS = 10000, 1000, 4000
-- A copy's deadline is up to a round trip early, so only a larger difference is a change.
local DEADLINE_SLACK = 1000

---@type table<string, string>
local length_commands = { hash = 'HLEN', list = 'LLEN', set = 'SCARD', zset = 'ZCARD', stream = 'XLEN' }

---@class Change
---@field act integer
---@field seen integer
---@field bucket integer
---@field has_expired boolean
---@field sequence number
---@field index integer
---@field has_restarted boolean
---@field old_deadline number
---@field old_deadline_passed boolean
---@field was_in_flight boolean
---@field cut_at number
---@field digest string
---@field key string
---@field text string
---@field deadline string
---@field field string
---@field stamp string
---@field base_start integer
---@field commands_start integer
---@field next integer

local marker = call('HMGET', KEYS[1], 'applied', 'doubt', 'conflicts')
local applied = tonumber(marker[1]) or 0
-- Without the marker nobody knows whether what was sent before has been applied.
local doubt_text = marker[2] or sent_before
local doubt = tonumber(doubt_text)
-- This fails now, before anything has changed, if the marker may not be written.
call('HSET', KEYS[1], 'doubt', doubt_text)
call('PEXPIRE', KEYS[1], marker_lifetime)

---@type table[]
local conflicts = {}
---@type table<integer, string[]>
local new_stamps = {}
---@type table<string, string>
local restamped = {}
local value_budget = 1048576

---@return boolean
local function others_have_stamped()
  for _, stem in ipairs({ stamps_stem, earlier_stem }) do
    local writers = stem .. 'writers'
    if call('HLEN', writers) > call('HEXISTS', writers, node) then
      return true
    end
  end
  return false
end
local has_rivals = not lists_writers or others_have_stamped()

---@param bucket integer
---@param field string
---@param stamp string
local function leave_stamp(bucket, field, stamp)
  local list = new_stamps[bucket]
  if not list then
    list = {}
    new_stamps[bucket] = list
  end
  local count = #list
  list[count + 1], list[count + 2] = field, stamp
  if has_rivals then
    restamped[field] = stamp
  end
end

--- What another node has done to the key since this one was cut off, when, and its stamp.
---@param change Change
---@return string?, number?, string?
local function rival_of(change)
  local stamps = has_rivals
    and (restamped[change.field]
      or call('HGET', stamps_stem .. change.bucket, change.field)
      or call('HGET', earlier_stem .. change.bucket, change.field))
  for from = 1, #(stamps or ''), STAMP_BYTES do
    local kind, writer, written_at, stamped_at = struct.unpack('>c1c6I6I6', stamps, from)
    if writer ~= node and stamped_at >= change.cut_at then
      return kind, written_at, stamps:sub(from, from + STAMP_BYTES - 1)
    end
  end
  return nil
end

--- The key's type, and its text if it is a string.
---@param key string
---@return string, string?
local function look_at(key)
  local text = redis.pcall('GET', key)
  if type(text) == 'table' then
    return call('TYPE', key).ok
  end
  return text and 'string' or 'none', text or nil
end

--- The same sum that the node took of its copy.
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

---@param change Change
---@param kind string
---@param text string?
---@return boolean
local function is_as_seen(change, kind, text)
  if change.seen == ABSENT then
    return kind == 'none'
  elseif change.seen == SHORT_TEXT then
    return text == change.digest
  elseif change.seen ~= DIGEST then
    return false
  elseif text then
    return redis.sha1hex(text) == change.digest
  end
  local seen_kind, seen_length, seen_sum = change.digest:match('^(%a+):(%d+):(%d+)$')
  if kind ~= seen_kind then
    return false
  end
  local length = call(length_commands[kind], change.key)
  return length == tonumber(seen_length) and (length > MOST_DIGESTED or sum_of(change.key, kind) == tonumber(seen_sum))
end

--- Records an upstream value that is about to go although the node has not seen it.
---@param change Change
---@param kind string
---@param text string?
local function record_overwritten(change, kind, text)
  local length_command = length_commands[kind]
  local is_small = length_command and call(length_command, change.key) <= MOST_DUMPED
  local payload = text or (is_small and call('DUMP', change.key))
  local kept = (payload or ''):sub(1, math.max(256, math.min(65536, value_budget)))
  value_budget = value_budget - #kept
  local length = payload and #payload or -1
  local deadline = call('PEXPIRETIME', change.key)
  conflicts[#conflicts + 1] = { change.sequence, change.index, 'overwritten', kind, kept, length, deadline }
end

--- Whether the upstream has the very text to be set. Once that has expired, an equal one is taken for
--- another client's, unless the write was on its way when the link broke.
---@param change Change
---@param text string?
---@return boolean
local function has_same_text(change, text)
  if change.act ~= SET_TEXT or not text then
    return false
  elseif change.has_expired then
    return change.was_in_flight and redis.sha1hex(text) == change.text
  end
  return text == change.text
end

--- Why a set loses, if it does.
---@param change Change
---@param kind string
---@param text string?
---@param is_seen boolean
---@return string?
local function judge_set(change, kind, text, is_seen)
  local rival, written_at = rival_of(change)
  if rival == 'd' then
    return 'deleted'
  elseif rival == 'l' or (rival and written_at >= struct.unpack('>I6', change.stamp, 8)) then
    return 'superseded'
  elseif has_same_text(change, text) then
    return nil
  elseif change.seen == GUESSED and kind ~= 'none' then
    return 'existed'
  elseif rival or is_seen or change.seen <= GUESSED or change.has_restarted then
    return nil
  elseif kind == 'none' then
    return not change.old_deadline_passed and 'deleted' or nil
  end
  return 'changed'
end

--- Why an edit loses, if it does.
---@param change Change
---@param exists boolean
---@return string?
local function judge_edit(change, exists)
  if change.act == EDIT and change.sequence <= doubt then
    return 'in-doubt'
  elseif exists or change.seen ~= WHOLE_RECORD or change.has_expired then
    return nil
  elseif change.base_start == change.commands_start then
    return 'missing'
  end
  local rival = rival_of(change)
  return (rival == 'd' or rival == 'l') and 'deleted' or nil
end

--- Why a change loses, if it does; then the key's type and text, and whether the node had seen it so.
---@param change Change
---@return string?, string, string?, boolean
local function judge(change)
  if change.act >= EDIT or change.act == REFILL then
    local kind = call('TYPE', change.key).ok
    return change.act ~= REFILL and judge_edit(change, kind ~= 'none') or nil, kind, nil, true
  end
  local kind, text = look_at(change.key)
  local is_seen = is_as_seen(change, kind, text)
  if change.act == DELETE then
    local has_next_holder = change.old_deadline_passed and change.seen > ABSENT and kind ~= 'none' and not is_seen
    return has_next_holder and 'reused' or nil, kind, text, is_seen
  end
  return judge_set(change, kind, text, is_seen), kind, text, is_seen or has_same_text(change, text)
end

---@param from integer
---@param stop integer
local function run_commands(from, stop)
  while from < stop do
    local length = tonumber(argv[from])
    call(unpack(argv, from + 1, from + length))
    from = from + length + 1
  end
end

---@param change Change
local function give_deadline(change)
  if change.deadline ~= '' then
    call('PEXPIREAT', change.key, change.deadline)
  end
end

--- Of two changed deadlines the later stays.
---@param change Change
local function move_deadline(change)
  local theirs = call('PEXPIRETIME', change.key)
  theirs = theirs == -1 and math.huge or theirs
  local is_unchanged = change.seen <= GUESSED
    or change.was_in_flight
    or theirs == change.old_deadline
    or math.abs(theirs - change.old_deadline) <= DEADLINE_SLACK
  if change.deadline == '' then
    call('PERSIST', change.key)
  elseif is_unchanged or tonumber(change.deadline) > theirs then
    give_deadline(change)
  end
end

---@param change Change
---@param exists boolean
local function apply_edit(change, exists)
  if change.has_expired and change.act ~= DEADLINE then
    return
  end
  if not exists then
    run_commands(change.base_start, change.next)
    give_deadline(change)
  elseif change.act == DEADLINE then
    move_deadline(change)
  elseif change.act == EDIT then
    run_commands(change.commands_start, change.next)
  end
end

--- Judges a change, and applies it if it wins. Returns why it loses.
---@param change Change
---@return string?
local function apply(change)
  local reason, kind, text, is_seen = judge(change)
  if reason then
    return reason
  elseif change.act >= EDIT or change.act == REFILL then
    if change.act ~= REFILL or not rival_of(change) then
      apply_edit(change, kind ~= 'none')
    end
    return nil
  end
  if kind ~= 'none' and not is_seen then
    record_overwritten(change, kind, text)
  end
  if change.act == SET_TEXT and not change.has_expired then
    if change.deadline == '' then
      call('SET', change.key, change.text)
    else
      call('SET', change.key, change.text, 'PXAT', change.deadline)
    end
  else
    call('UNLINK', change.key)
    run_commands(change.commands_start, change.next)
    give_deadline(change)
  end
  -- A delete applies whatever a rival did, but this node's next set must still reckon with that.
  local rival_stamp = change.act == DELETE and select(3, rival_of(change)) or ''
  leave_stamp(change.bucket, change.field, change.stamp .. rival_stamp)
  return nil
end

---@param at integer
---@return Change
local function read_change(at)
  local header = argv[at]
  local act, seen, bucket, expired, _, words, sequence, details = struct.unpack('<BBBBI4I4d', header)
  local restarted, old_passed, in_flight, index, base_words, old_deadline, cut_at, rest =
    struct.unpack('<BBBI4I4dd', header, details)
  local start = at + CHANGE_WIDTH
  return {
    act = act, seen = seen, bucket = bucket, has_expired = expired == 1, sequence = sequence, index = index,
    has_restarted = restarted == 1, old_deadline = old_deadline, old_deadline_passed = old_passed == 1,
    cut_at = cut_at, digest = header:sub(rest), key = argv[at + 1], text = argv[at + 2], deadline = argv[at + 3],
    field = argv[at + 4], stamp = argv[at + 5], was_in_flight = in_flight == 1,
    base_start = start, commands_start = start + base_words, next = start + words,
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

--- A transaction wins or loses whole, but its deletes apply either way.
---@param at integer
---@param count integer
---@return integer
local function apply_record(at, count)
  ---@type Change[], table<string, boolean>, table<integer, string>
  local changes, is_judged, reasons = {}, {}, {}
  for number = 1, count do
    local change = read_change(at)
    changes[number], at = change, change.next
    if count > 1 and not is_judged[change.key] then
      is_judged[change.key] = true
      local reason = attempt(judge, change)
      -- As in EXEC, a command's own error does not undo the others.
      reasons[number] = reason and not reason:find('^rejected') and reason or nil
    end
  end
  local has_lost = next(reasons) ~= nil
  for number, change in ipairs(changes) do
    local reason = has_lost and change.act ~= DELETE and (reasons[number] or 'transaction') or attempt(apply, change)
    if reason then
      conflicts[#conflicts + 1] = { change.sequence, change.index, reason }
    end
  end
  return at
end

--- Most writes set a string that the upstream does not have, and that takes one call.
---@param at integer
---@return boolean
local function set_if_new(at)
  local deadline = argv[at + 3]
  local reply = deadline == '' and redis.pcall('SET', argv[at + 1], argv[at + 2], 'NX')
    or deadline ~= '' and redis.pcall('SET', argv[at + 1], argv[at + 2], 'NX', 'PXAT', deadline)
  return reply and reply.ok ~= nil
end

local at, stop, is_repeat = FIRST_CHANGE, #argv, false
while at <= stop do
  local act, seen, bucket, expired, followers, words, sequence = struct.unpack('<BBBBI4I4d', argv[at])
  if sequence <= applied then
    if not is_repeat and marker[3] then
      conflicts = cmsgpack.unpack(marker[3])
    end
    at, is_repeat = at + CHANGE_WIDTH + words, true
  elseif act == SET_TEXT and seen <= ABSENT and expired + followers == 0 and not has_rivals and set_if_new(at) then
    leave_stamp(bucket, argv[at + 4], argv[at + 5])
    at = at + CHANGE_WIDTH
  else
    at = apply_record(at, followers + 1)
  end
end

if tonumber(last_sequence) > applied then
  call('HSET', KEYS[1], 'applied', last_sequence, 'conflicts', cmsgpack.pack(conflicts))
end
if lists_writers and next(new_stamps) then
  call('HSET', stamps_stem .. 'writers', node, '')
  call('PEXPIREAT', stamps_stem .. 'writers', stamps_expire_at)
end
for bucket, list in pairs(new_stamps) do
  for from = 1, #list, MOST_ARGUMENTS do
    call('HSET', stamps_stem .. bucket, unpack(list, from, math.min(#list, from + MOST_ARGUMENTS - 1)))
  end
  call('PEXPIREAT', stamps_stem .. bucket, stamps_expire_at)
end
return conflicts
