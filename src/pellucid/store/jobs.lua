--   job:ID              hash, the record
--   job:ID:done         stream, which gets an entry when the job ends, to wake those who wait
--   jobs                sorted set, id -> when it was accepted
--   jobs:queued:QUEUE   sorted set, id -> when its message was last published
--   jobs:running:QUEUE  sorted set, id -> when its lease runs out
--   jobs:ended          sorted set, id -> when it ended
--   jobs:counts         hash, "queue event" -> how often that happened

local MAX_ATTEMPTS, MAX_PUBLICATIONS = 3, 25

local function get(id, field)
  return call('HGET', 'job:' .. id, field)
end

local function set(id, ...)
  call('HSET', 'job:' .. id, ...)
end

local function count(queue, event)
  call('HINCRBY', 'jobs:counts', queue .. ' ' .. event, 1)
end

-- An attempt is named by its job's time as well as its number, since a deleted job's id can recur.
local function is_current(id, attempt)
  return get(id, 'state') == 'RUNNING' and attempt == get(id, 'created') .. ' ' .. get(id, 'attempts')
end

local function leave_queue(id)
  local queue = get(id, 'queue')
  call('ZREM', 'jobs:queued:' .. queue, id)
  call('ZREM', 'jobs:running:' .. queue, id)
  call('HDEL', 'job:' .. id, 'preview')
  return queue
end

local function finish(id, state, ...)
  count(leave_queue(id), string.lower(state))
  set(id, 'state', state, 'ended', stamp(now), ...)
  call('HDEL', 'job:' .. id, 'request')
  call('ZADD', 'jobs:ended', stamp(now), id)
  call('XADD', 'job:' .. id .. ':done', '*', 'state', state)
end

-- Returns what to publish, or nil where the job has had all its chances.
local function queue_again(id, cause)
  local attempts = get(id, 'attempts') - (get(id, 'excused') or 0)
  if attempts >= MAX_ATTEMPTS then
    return finish(id, 'FAILED', 'reason', 'INTERNAL', 'error',
      'The job was given up after ' .. attempts .. ' attempts. On the last, ' .. cause)
  elseif call('HINCRBY', 'job:' .. id, 'publications', 1) > MAX_PUBLICATIONS then
    return finish(id, 'FAILED', 'reason', 'UNAVAILABLE', 'error',
      'The message for this job was lost again and again. Check the workers, then submit it anew.')
  end
  local queue = leave_queue(id)
  count(queue, 'requeued')
  set(id, 'state', 'QUEUED', 'progress', 0, 'note', 'Queued again: ' .. cause)
  call('ZADD', 'jobs:queued:' .. queue, stamp(now), id)
  return {id, queue, stamp(now)}
end

-- Leaves out the digests, which run to megabytes for a folder of photos.
function api.find(id)
  local names, record = {}, {}
  for _, name in ipairs(call('HKEYS', 'job:' .. id)) do
    if name ~= 'digests' then names[#names + 1] = name end
  end
  if #names == 0 then return record end
  for position, value in ipairs(call('HMGET', 'job:' .. id, unpack(names))) do
    record[2 * position - 1], record[2 * position] = names[position], value
  end
  return record
end

-- Returns whether the job is new, and its record. Nil where the queue is full.
function api.create(id, queue, max_queued, digests, ...)
  if call('EXISTS', 'job:' .. id) == 1 then return {0, api.find(id)} end
  if call('ZCARD', 'jobs:queued:' .. queue) >= tonumber(max_queued) then return nil end
  set(id, 'id', id, 'queue', queue, 'state', 'QUEUED', 'created', stamp(now), 'attempts', 0,
    'digests', digests, ...)
  use_blobs(digests)
  call('ZADD', 'jobs', stamp(now), id)
  call('ZADD', 'jobs:queued:' .. queue, stamp(now), id)
  count(queue, 'accepted')
  return {1, api.find(id)}
end

function api.claim(id, lease)
  if get(id, 'state') ~= 'QUEUED' then return nil end
  call('ZADD', 'jobs:running:' .. leave_queue(id), stamp(now + lease), id)
  call('HINCRBY', 'job:' .. id, 'attempts', 1)
  set(id, 'state', 'RUNNING')
  return api.find(id)
end

function api.beat(id, attempt, lease, ...)
  if not is_current(id, attempt) then return 0 end
  call('ZADD', 'jobs:running:' .. get(id, 'queue'), stamp(now + lease), id)
  if select('#', ...) > 0 then set(id, ...) end
  return 1
end

function api.commit(id, attempt, state, digests, ...)
  if not is_current(id, attempt) then return 0 end
  use_blobs(digests)
  finish(id, state, 'digests', get(id, 'digests') .. ' ' .. digests, ...)
  return 1
end

-- An excused attempt, cut short by a shutdown, does not count against the job.
function api.abandon(id, attempt, cause, excused)
  if not is_current(id, attempt) then return nil end
  call('HINCRBY', 'job:' .. id, 'excused', excused)
  return queue_again(id, cause)
end

function api.cancel(id)
  local state = get(id, 'state')
  if state == 'QUEUED' or state == 'RUNNING' then
    finish(id, 'CANCELLED', 'reason', 'CANCELLED', 'error', 'The job was cancelled.')
  end
  return state
end

function api.delete(id)
  if not api.cancel(id) then return nil end
  local digests = get(id, 'digests')
  call('DEL', 'job:' .. id) -- First, because a full Redis refuses a script whose first write adds.
  release_blobs(digests)
  call('DEL', 'job:' .. id .. ':done')
  call('ZREM', 'jobs', id)
  call('ZREM', 'jobs:ended', id)
  return 1
end

-- Messages leave a queue in order. So a job that has waited since before the message now at the
-- front was published has lost its own. `front` is empty where no message waits.
function api.recover(queue, front, lease)
  local again = {}
  for _, id in ipairs(due('jobs:running:' .. queue, now)) do
    again[#again + 1] = queue_again(id, 'its worker died or stopped answering. If that repeats, '
      .. 'the job may need more memory than the worker has.')
  end
  for _, id in ipairs(due('jobs:queued:' .. queue, math.min(tonumber(front) or now, now) - lease)) do
    again[#again + 1] = queue_again(id, 'its message was lost.')
  end
  return again
end

function api.expire(age)
  local expired = due('jobs:ended', now - age)
  for _, id in ipairs(expired) do api.delete(id) end
  return #expired
end

-- Looks at a bounded number of jobs, so that a rare state cannot hold Redis up. Returns where to
-- go on from, or '' at the end, and the records.
function api.page(before, size, state)
  local found, scan = {}, 2000
  local ids = call('ZREVRANGEBYSCORE', 'jobs', '(' .. before, '-inf', 'LIMIT', 0, scan)
  for position, id in ipairs(ids) do
    if state == '' or get(id, 'state') == state then found[#found + 1] = api.find(id) end
    if #found == tonumber(size) or position == scan then return {get(id, 'created'), found} end
  end
  return {'', found}
end

function api.load(queue)
  local front = call('ZRANGE', 'jobs:queued:' .. queue, 0, 0, 'WITHSCORES')[2]
  return {call('ZCARD', 'jobs:queued:' .. queue), call('ZCARD', 'jobs:running:' .. queue),
    stamp(front and now - front or 0)}
end

function api.counts()
  return call('HGETALL', 'jobs:counts')
end
