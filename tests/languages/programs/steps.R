# The random number generator's state, BLAS, connections and forked workers.
arguments <- commandArgs(trailingOnly = TRUE)
set.seed(1)
mix <- function(cells) floor(sum(cells %*% cells))

writeLines("1", "state")
log <- file("log", "a")
table <- file("table", "w+b")
step <- 0L
while (step < as.integer(arguments[2]) && !file.exists(arguments[1])) {
  step <- step + 1L
  cells <- matrix(sample(100, 6400, replace = TRUE), 80)
  state <- (as.numeric(readLines("state")) * 31 + mix(cells)) %% 1000003
  if (step %% 25 == 0) {
    state <- (state + sum(unlist(parallel::mclapply(list(cells, t(cells)), mix, mc.cores = 2)))) %% 1000003
    state <- as.numeric(system2("expr", c(sprintf("%d", state), "+", "1"), stdout = TRUE))
  }
  writeLines(sprintf("%d", state), "state.new")
  stopifnot(file.rename("state.new", "state"))
  seek(table, state %% 64 * 8, rw = "write")
  writeBin(charToRaw(sprintf("%7d\n", step)), table)
  cat(sprintf("%d %d\n", step, state), file = log)
  flush(log)
  cat(sprintf("%d %d\n", step, state))
  Sys.sleep(as.numeric(arguments[3]) / 1000)
}
close(log)
close(table)
