-- What every script starts with. Times come from Redis, so that no two clocks need agree.
--
--   blobs:users    hash, digest -> how many models and jobs use the blob
--   blobs:grace    sorted set, digest -> when the blob may be collected if nothing uses it

local api = {}
local prefix, grace = ARGV[1], tonumber(ARGV[2])
local clock = redis.call('TIME')
local now = tonumber(clock[1] .. '.' .. string.format('%06d', clock[2]))

local function call(command, key, ...)
  return redis.call(command, prefix .. key, ...)
end

-- Lua would round a time to 14 digits.
local function stamp(time)
  return string.format('%.6f', time)
end

local function due(key, time)
  return call('ZRANGEBYSCORE', key, '-inf', '(' .. stamp(time), 'LIMIT', 0, 500)
end

-- `digests` is text, with a space between each two.
local function use_blobs(digests)
  for digest in string.gmatch(digests, '%S+') do
    call('HINCRBY', 'blobs:users', digest, 1)
  end
end

local function release_blobs(digests)
  for digest in string.gmatch(digests, '%S+') do
    if call('HINCRBY', 'blobs:users', digest, -1) <= 0 then
      call('HDEL', 'blobs:users', digest)
      call('ZADD', 'blobs:grace', stamp(now + grace), digest)
    end
  end
end
