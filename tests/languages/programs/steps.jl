# Tasks on threads, the just-in-time compiler and libuv.
function mix(seed)
    cells = zeros(Int, 20_000)
    for i in eachindex(cells)
        cells[i] = seed = (seed * 31 + i) % 1000003
    end
    sum(cells)
end

function main(stop, steps, pause)
    write("state", "1")
    log, table = open("log", "a"), open("table", "w")
    for step in 1:steps
        ispath(stop) && break
        start = parse(Int, read("state", String))
        state = sum(fetch, [Threads.@spawn mix(start + part) for part in 1:3]) % 1000003
        if step % 25 == 0
            state = parse(Int, read(`expr $state + 1`, String))
        end
        write("state.new", string(state))
        mv("state.new", "state"; force=true)
        seek(table, state % 64 * 8)
        println(table, lpad(step, 7))
        println(log, step, " ", state)
        flush(log)
        println(step, " ", state)
        pause > 0 && sleep(pause / 1000)
    end
    foreach(close, (log, table))
end

main(ARGS[1], parse(Int, ARGS[2]), parse(Int, ARGS[3]))
