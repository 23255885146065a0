-- The recovery rules: whether a change wins, and what it then does.
-- luacheck: read globals digests stamps

local rules = {}
local call, argv = redis.call, ARGV

-- The codes of `batch.rs`. An `act` of 1 sets any other value, or one that has expired. A `seen` of 0 is a
-- key that the node had not seen.
local SET_TEXT, DELETE, EDIT, DEADLINE, REFILL, WITHDRAW = 0, 2, 3, 4, 5, 6
local GUESSED, ABSENT, SHORT_TEXT, DIGEST, WHOLE_RECORD = 1, 2, 3, 4, 5
local STAMP_BYTES, WRITTEN_AT = 19, 8
-- A copy's deadline is up to a round trip early, so only a larger difference is a change.
local DEADLINE_SLACK = 1000

---@class Change
---@field act integer
---@field seen integer
---@field digest string
---@field sequence number
---@field index integer
---@field followers integer
---@field key string
---@field text string The live text to set, or else the digest of a value that was on its way.
---@field deadline string
---@field old_deadline number
---@field cut_at number
---@field has_expired boolean
---@field has_restarted boolean
---@field old_deadline_passed boolean
---@field was_in_flight boolean
---@field is_in_doubt boolean
---@field bucket string
---@field field string
---@field stamp string
---@field base_start integer Where in ARGV the commands start that rebuild the held value.
---@field commands_start integer
---@field commands_end integer

--- `look_at` gives a key's type, and a string's text. `record` keeps a value that is about to go.
---@type fun(key: string): string, string?
local look_at
---@type fun(change: Change, kind: string, text: string?)
local record

---@param look fun(key: string): string, string?
---@param record_overwritten fun(change: Change, kind: string, text: string?)
function rules.open(look, record_overwritten)
  look_at, record = look, record_overwritten
end

---@param stamp string
---@return number
local function written_at(stamp)
  return (struct.unpack('>I6', stamp, WRITTEN_AT))
end

--- What another node has done to the key since this one was cut off, and its stamp.
---@param change Change
---@return string?, string?
local function rival_of(change)
  local found = stamps.of_rivals(change.bucket, change.field)
  for from = 1, found and #found or 0, STAMP_BYTES do
    local kind, writer, _, stamped_at = struct.unpack('>c1c6I6I6', found, from)
    if writer ~= change.stamp:sub(2, 7) and stamped_at >= change.cut_at then
      return kind, found:sub(from, from + STAMP_BYTES - 1)
    end
  end
  return nil
end

---@param seen integer
---@param digest string
---@param key string
---@param kind string
---@param text string?
---@return boolean
local function is_as_seen(seen, digest, key, kind, text)
  if seen == ABSENT then
    return kind == 'none'
  elseif seen == SHORT_TEXT then
    return text == digest
  end
  return seen == DIGEST and digests.fits(digest, key, kind, text)
end

--- Whether the upstream has the very value to be set. Unless that is a live text, an equal one is taken
--- for another client's, except when the write was on its way as the link broke.
---@param change Change
---@param kind string
---@param text string?
---@return boolean
local function has_same_value(change, kind, text)
  if change.act == SET_TEXT then
    return text == change.text
  end
  return change.act < DELETE and change.was_in_flight and digests.fits(change.text, change.key, kind, text)
end

--- The same, where more than type and length say so.
---@param change Change
---@param kind string
---@param text string?
---@return boolean
local function surely_has_same_value(change, kind, text)
  return (change.act == SET_TEXT or change.text:sub(-1) ~= ':') and has_same_value(change, kind, text)
end

---@param change Change
---@param kind string
---@param text string?
---@param is_seen boolean
---@return string?
local function judge_set(change, kind, text, is_seen)
  local rival, stamp = rival_of(change)
  if rival == 'd' then
    return 'deleted'
  elseif rival == 'l' or (rival and written_at(stamp) >= written_at(change.stamp)) then
    return 'superseded'
  elseif has_same_value(change, kind, text) then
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

---@param change Change
---@param exists boolean
---@return string?
local function judge_edit(change, exists)
  if change.act == EDIT and change.is_in_doubt then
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
function rules.judge(change)
  if change.act >= EDIT then
    local kind = call('TYPE', change.key).ok
    return change.act < REFILL and judge_edit(change, kind ~= 'none') or nil, kind, nil, true
  end
  local kind, text = look_at(change.key)
  local is_seen = is_as_seen(change.seen, change.digest, change.key, kind, text)
  if change.act == DELETE then
    local has_next_holder = change.old_deadline_passed and change.seen > ABSENT and kind ~= 'none' and not is_seen
    return has_next_holder and 'reused' or nil, kind, text, is_seen
  end
  return judge_set(change, kind, text, is_seen), kind, text, is_seen or surely_has_same_value(change, kind, text)
end

--- Runs commands from ARGV, where each is its length and then its words.
---@param from integer
---@param stop integer
local function run_commands(from, stop)
  while from < stop do
    local length = tonumber(argv[from])
    call(unpack(argv, from + 1, from + length))
    from = from + length + 1
  end
end

--- Makes a key that is missing.
---@param change Change
local function create(change)
  run_commands(change.base_start, change.commands_end)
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
    call('PEXPIREAT', change.key, change.deadline)
  end
end

---@param change Change
---@param exists boolean
local function edit(change, exists)
  if change.has_expired and change.act == EDIT then
    return
  elseif not exists then
    create(change)
  elseif change.act == DEADLINE then
    move_deadline(change)
  else
    run_commands(change.commands_start, change.commands_end)
  end
end

---@param change Change
local function replace(change)
  if change.act ~= SET_TEXT then
    call('UNLINK', change.key)
    create(change)
  elseif change.deadline == '' then
    call('SET', change.key, change.text)
  else
    call('SET', change.key, change.text, 'PXAT', change.deadline)
  end
  -- A delete applies whatever a rival did, but this node's next set must still reckon with that.
  local rival_stamp = change.act == DELETE and select(2, rival_of(change)) or ''
  stamps.leave(change.bucket, change.field, change.stamp .. rival_stamp)
end

--- Of a copy and a delete from before a restart the later stands, whichever is replayed first. They
--- have a stamp field of their own, and a refill's stamp ends in what its value was.
---@param change Change
---@param exists boolean
local function refill_or_withdraw(change, exists)
  local key, field = change.key, change.field .. 'r'
  local other = stamps.of_anyone(change.bucket, field)
  local follows_refill = other and other:sub(1, 1) == 'r'
  if change.act == REFILL then
    local is_deleted = other and not follows_refill and written_at(other) >= change.cut_at
    if not (exists or change.has_expired or is_deleted or rival_of(change)) then
      create(change)
      stamps.leave(change.bucket, field, change.stamp .. string.char(change.seen) .. change.digest)
    end
  elseif not other or written_at(other) <= change.cut_at then
    if exists and follows_refill then
      local kind, text = look_at(key)
      if is_as_seen(other:byte(STAMP_BYTES + 1), other:sub(STAMP_BYTES + 2), key, kind, text) then
        record(change, kind, text)
        call('UNLINK', key)
      end
    end
    stamps.leave(change.bucket, field, change.stamp)
  end
end

--- Judges a change, and applies it if it wins. Returns why it loses.
---@param change Change
---@return string?
function rules.apply(change)
  local reason, kind, text, is_seen = rules.judge(change)
  if reason then
    return reason
  elseif change.act == REFILL or change.act == WITHDRAW then
    refill_or_withdraw(change, kind ~= 'none')
  elseif change.act >= EDIT then
    edit(change, kind ~= 'none')
  else
    if kind ~= 'none' and not is_seen then
      record(change, kind, text)
    end
    replace(change)
  end
  return nil
end

--- A transaction that loses still deletes.
---@param change Change
---@return boolean
function rules.survives_its_transaction(change)
  return change.act == DELETE
end

--- A set that loses may be there all the same, if it was on its way when the link broke. It then ran
--- late, and must not last longer for that.
---@param change Change
function rules.concede(change)
  if change.was_in_flight and change.deadline ~= '' and surely_has_same_value(change, look_at(change.key)) then
    call('PEXPIREAT', change.key, change.deadline, 'XX', 'LT')
  end
end

return rules
