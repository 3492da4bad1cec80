"""The Lua that makes each operation on Redis one atomic round trip.

head    hash: format, epoch, sequence, restored_at
log     sorted set by sequence; a member is sequence, end of its batch (8 bytes each), then the write
items   hash: item id -> sequence
users   sorted set in byte order; a member is a user's key and a sequence (8 bytes each)
events  hash: hashed event_id -> sequence
paused  present while a restore holds back writes

Not a stream, which only marks a deleted entry and keeps its bytes.
"""

from service.store.base import FORMAT_VERSION
from service.store.codec import ERASURE, EVENT

DATA = ("head", "log", "items", "users", "events")

# ARGV[1] is always the epoch to take should the store be empty.
_PRELUDE = f"""
local head, log, items, users, events, paused = unpack(KEYS)
local function whole(number) return string.format('%d', number) end
local state = redis.call('HMGET', head, 'epoch', 'sequence', 'restored_at', 'format')
if not state[1] then
    state = {{ARGV[1], '0', '0', '{FORMAT_VERSION}'}}
    redis.call('HSET', head, 'epoch', state[1], 'sequence', 0, 'restored_at', 0, 'format', state[4])
    redis.call('UNLINK', log, items, users, events)
end
"""

OPEN = _PRELUDE + "return state"

# ARGV: epoch, count of expectations, (item id, sequence)..., then (kind, subject, event key, body)...
APPEND = (
    _PRELUDE
    + f"""
if redis.call('EXISTS', paused) == 1 then return redis.error_reply('a restore is in progress') end
local first = 3 + 2 * ARGV[2]
for i = 3, first - 1, 2 do
    if (redis.call('HGET', items, ARGV[i]) or '0') ~= ARGV[i + 1] then return {{false, ARGV[i]}} end
end
local sequence = tonumber(state[2])
local last = sequence + (#ARGV - first + 1) / 4
-- The first write of a script is the only one that Redis refuses for want of memory.
redis.call('HSET', head, 'sequence', whole(last))
local repeated, entries, owners = {{}}, {{}}, {{}}
local function flush()
    if #entries > 0 then redis.call('ZADD', log, unpack(entries)) end
    if #owners > 0 then redis.call('ZADD', users, unpack(owners)) end
    entries, owners = {{}}, {{}}
end
for i = first, #ARGV, 4 do
    sequence = sequence + 1
    local kind, subject, key, number = ARGV[i], ARGV[i + 1], ARGV[i + 2], whole(sequence)
    if key ~= '' and redis.call('HSETNX', events, key, number) == 0 then
        repeated[#repeated + 1] = (i - first) / 4
    else
        if kind ~= '{EVENT}' or #entries > 2000 then flush() end
        if kind == '{ERASURE}' then
            local from, to = '[' .. subject, '[' .. subject .. '\\255'
            for _, owner in ipairs(redis.call('ZRANGEBYLEX', users, from, to)) do
                local old = whole(struct.unpack('>i8', owner, 9))
                redis.call('ZREMRANGEBYSCORE', log, old, old)
            end
            redis.call('ZREMRANGEBYLEX', users, from, to)
        end
        if kind == '{EVENT}' or kind == '{ERASURE}' then
            owners[#owners + 1] = '0'
            owners[#owners + 1] = subject .. struct.pack('>i8', sequence)
        else
            local old = redis.call('HGET', items, subject)
            if old then redis.call('ZREMRANGEBYSCORE', log, old, old) end
            redis.call('HSET', items, subject, number)
        end
        entries[#entries + 1] = number
        entries[#entries + 1] = struct.pack('>i8i8', sequence, last) .. ARGV[i + 3]
    end
end
flush()
return {{state[1], whole(last), repeated}}
"""
)

# ARGV: epoch, after, limit
PAGE = (
    _PRELUDE
    + """
local entries = redis.call('ZRANGEBYSCORE', log, '(' .. ARGV[2], '+inf', 'LIMIT', 0, ARGV[3])
local reached, rest = state[2], {}
if #entries == tonumber(ARGV[3]) then
    local sequence, last = struct.unpack('>i8i8', entries[#entries])
    reached = whole(math.max(sequence, last))
    rest = redis.call('ZRANGEBYSCORE', log, '(' .. whole(sequence), reached)
end
return {state[1], reached, state[2], state[3], entries, rest}
"""
)

# ARGV: epoch, item ids...
ITEMS = (
    _PRELUDE
    + """
local found = {}
for i = 2, #ARGV do
    local sequence = redis.call('HGET', items, ARGV[i])
    found[i - 1] = sequence and redis.call('ZRANGEBYSCORE', log, sequence, sequence)[1] or ''
end
return found
"""
)

# ARGV: epoch, sequence
SKIP = (
    _PRELUDE
    + """
if tonumber(state[2]) < tonumber(ARGV[2]) then redis.call('HSET', head, 'sequence', ARGV[2], 'restored_at', ARGV[2]) end
"""
)

# KEYS go on with the staged copy's. ARGV: epoch, then the epoch and sequence that the store must still have.
SWAP = (
    _PRELUDE
    + f"""
if state[1] ~= ARGV[2] or state[2] ~= ARGV[3] then return redis.error_reply('it was written to during the restore') end
for i = 1, {len(DATA)} do
    local staged = KEYS[{len(DATA) + 1} + i]
    redis.call('UNLINK', KEYS[i])
    if redis.call('EXISTS', staged) == 1 then redis.call('RENAME', staged, KEYS[i]) end
end
"""
)
