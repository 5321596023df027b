--   models                 sorted set of "name version", the version padded so that text order is right
--   model:NAME:versions    hash, version -> manifest
--   model:counts           hash, name -> the last version number given out

local function entry(name, version)
  return string.format('%s %09d', name, version)
end

local function versions_of(name)
  local versions = call('HKEYS', 'model:' .. name .. ':versions')
  table.sort(versions, function(a, b) return tonumber(a) < tonumber(b) end)
  return versions
end

local function digests_of(manifest)
  local digests = {}
  for _, digest in pairs(cjson.decode(manifest).files) do digests[#digests + 1] = digest end
  return table.concat(digests, ' ')
end

-- An empty version is the newest.
function api.find(name, version)
  if version == '' then
    local newest = call('ZREVRANGEBYLEX', 'models', '(' .. name .. '!', '[' .. name .. ' ',
      'LIMIT', 0, 1)[1]
    if not newest then return nil end
    version = tostring(tonumber(string.sub(newest, -9)))
  end
  local manifest = call('HGET', 'model:' .. name .. ':versions', version)
  return manifest and {tonumber(version), manifest}
end

-- Returns the newest version unchanged where it has the same content, or another family.
function api.add(name, manifest)
  local newest = api.find(name, '')
  if newest then
    local old, new = cjson.decode(newest[2]), cjson.decode(manifest)
    if old.content == new.content or old.family ~= new.family then return newest end
  end
  local version = call('HINCRBY', 'model:counts', name, 1)
  call('HSET', 'model:' .. name .. ':versions', version, manifest)
  call('ZADD', 'models', 0, entry(name, version))
  use_blobs(digests_of(manifest))
  return {version, manifest}
end

-- An empty version is all of them.
function api.remove(name, chosen)
  local key, removed = 'model:' .. name .. ':versions', {}
  for _, version in ipairs(versions_of(name)) do
    if chosen == '' or chosen == version then
      local manifest = call('HGET', key, version)
      call('HDEL', key, version) -- First, so that a full Redis allows the script.
      release_blobs(digests_of(manifest))
      call('ZREM', 'models', entry(name, version))
      removed[#removed + 1] = tonumber(version)
    end
  end
  return removed
end

function api.page(after_name, after_version, size)
  local page = {}
  local start = '(' .. entry(after_name, after_version)
  for _, found in ipairs(call('ZRANGEBYLEX', 'models', start, '+', 'LIMIT', 0, size)) do
    page[#page + 1] = api.find(string.sub(found, 1, -11), tostring(tonumber(string.sub(found, -9))))
  end
  return page
end
