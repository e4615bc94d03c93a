-- For wrk: posts the file named after `--`, and counts every answer that does not admit.
local threads = {}
refused = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wrk.method = "POST"
  wrk.body = io.open(args[1], "rb"):read("*a")
  wrk.headers["Content-Type"] = "application/json"
end

function response(status, headers, body)
  if status ~= 200 or not body:find('"allowed":true', 1, true) then
    refused = refused + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout + threads[1]:get("refused")
  print(string.format("%d %f %f %d", summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e3, failed))
end
