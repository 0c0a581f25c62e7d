-- The clients of the scripts in benches/load, for wrk. Each of its threads has a copy of these variables.
-- Each posts a body, waits for the answer, pauses for half a second on average, and posts again.

local ffi = require("ffi")
ffi.cdef([[
    struct timespec { long seconds, nanoseconds; };
    int clock_gettime(int clock, struct timespec *time);
]])

local CLOCK_MONOTONIC, BODY_BYTES, PAUSE_MS = 1, 32 * 1024, 500
local time = ffi.new("struct timespec")
local body, connections, window_start, window_end

local function now()
    ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
    return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end

-- `done` runs in another interpreter, and can fetch only globals from this one.
sent, answered, shed, latencies, window = 0, 0, 0, {}, 0

function init(args)
    math.randomseed(number)
    -- Random text of four letters has matches everywhere, so gzip works hard for few bytes.
    local letters = {}
    for index = 1, BODY_BYTES do
        letters[index] = ({ "A", "C", "G", "T" })[math.random(4)]
    end
    body = table.concat(letters)
    window, connections = tonumber(args[2]), tonumber(args[3])
    window_start = now() + tonumber(args[1])
    window_end = window_start + window
end

local pauses = 0

function delay()
    -- wrk asks once for each connection before its first request, so the load starts evenly.
    pauses = pauses + 1
    return math.random(0, PAUSE_MS) + (pauses > connections and PAUSE_MS / 2 or 0)
end

-- wrk does not say which request an answer is to, so each has an id. An id is used again once it is
-- answered, and its text with it: formatting one costs as much as the server's refusal.
local texts, sent_at, free_ids = {}, {}, {}

function request()
    -- wrk makes one request that it does not send, before any pause.
    sent = sent + (pauses > 0 and 1 or 0)
    local id = table.remove(free_ids) or #texts + 1
    wrk.headers["X-Request-Id"] = id
    texts[id] = texts[id] or wrk.format("POST", nil, wrk.headers, body)
    sent_at[id] = now()
    return texts[id]
end

function response(status, headers)
    answered = answered + ((status == 200 or status == 503) and 1 or 0)
    local arrival, id = now(), tonumber(headers["x-request-id"])
    free_ids[#free_ids + 1] = id
    if arrival < window_start or arrival >= window_end then
        return
    elseif status == 200 then
        latencies[#latencies + 1] = arrival - sent_at[id]
    elseif status == 503 then
        shed = shed + 1
    end
end

local threads = {}

function setup(thread)
    threads[#threads + 1] = thread
    thread:set("number", #threads)
end

local function total(name)
    local sum = 0
    for _, thread in ipairs(threads) do
        sum = sum + thread:get(name)
    end
    return sum
end

function done(summary)
    -- Once the drain has closed the port, wrk still tries to write to each refused connection.
    local written = total("sent") - summary.errors.write
    local good, seconds = {}, threads[1]:get("window")
    for _, thread in ipairs(threads) do
        for _, latency in ipairs(thread:get("latencies")) do
            good[#good + 1] = latency
        end
    end
    table.sort(good)
    local function milliseconds(fraction)
        return 1000 * (good[math.ceil(fraction * #good)] or math.huge)
    end
    local unanswered = written - total("answered")
    local requests = #good + total("shed") + unanswered
    print(string.format("share\t%d\t%d\t%.1f\t%.1f\t%.1f",
        #good, requests, 100 * #good / requests, milliseconds(0.5), milliseconds(0.99)))
    print(string.format("result\t%.0f\t%.1f\t%.1f\t%.0f\t%d\t%d",
        #good / seconds, milliseconds(0.5), milliseconds(0.99), total("shed") / seconds,
        written, unanswered))
end
