--   blobs:deleting:DIGEST    set while a collector deletes the blob, which no writer may then trust

local DELETION_SECONDS = 120

function api.hold(digest)
  if call('EXISTS', 'blobs:deleting:' .. digest) == 1 then return 0 end
  call('ZADD', 'blobs:grace', stamp(now + grace), digest)
  return 1
end

function api.condemn()
  for _, digest in ipairs(due('blobs:grace', now)) do
    if call('HEXISTS', 'blobs:users', digest) == 1 then
      call('ZREM', 'blobs:grace', digest)
    else
      -- It stays listed, so that another collector finishes if this one dies.
      call('ZADD', 'blobs:grace', stamp(now + DELETION_SECONDS), digest)
      call('SET', 'blobs:deleting:' .. digest, 1, 'EX', DELETION_SECONDS)
      return digest
    end
  end
end

function api.deleted(digest)
  if call('DEL', 'blobs:deleting:' .. digest) == 1 then call('ZREM', 'blobs:grace', digest) end
end
