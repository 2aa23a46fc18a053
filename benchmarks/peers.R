# Times one R package for benchmarks/peers.py, and writes its estimates as JSON.
# Rscript peers.R mirt|TAM ACCELERATION 1pl|2pl RESPONSES.csv POINTS TOLERANCE REPEATS BUDGET RESULT.json

arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[1]
acceleration <- arguments[2]
slopes <- arguments[3] == "2pl"
points <- as.integer(arguments[5])
tolerance <- as.numeric(arguments[6])
repeats <- as.integer(arguments[7])
budget <- as.numeric(arguments[8])
suppressMessages(library(package, character.only = TRUE))

long <- read.csv(arguments[4])
scores <- matrix(NA_integer_, max(long$attempt) + 1, max(long$item) + 1)
scores[cbind(long$attempt + 1, long$item + 1)] <- long$score
colnames(scores) <- paste0("i", seq_len(ncol(scores)))

fit_mirt <- function() {
  mirt(scores, 1, itemtype = if (slopes) "2PL" else "Rasch", SE = TRUE, SE.type = "crossprod",
       quadpts = points, TOL = tolerance, accelerate = acceleration, verbose = FALSE,
       technical = list(NCYCLES = 2000, theta_lim = c(-5, 5)))
}

read_mirt <- function(fit) {
  estimates <- coef(fit, simplify = TRUE)
  list(a = estimates$items[, "a1"], d = estimates$items[, "d"], sd = sqrt(estimates$cov[1, 1]))
}

# The fit itself gives standard errors, from each parameter's own curvature.
fit_tam <- function() {
  control <- list(nodes = seq(-5, 5, length.out = points), conv = tolerance, convD = Inf,
                  maxiter = 2000, acceleration = acceleration)
  (if (slopes) tam.mml.2pl else tam.mml)(scores, control = control, verbose = FALSE)
}

read_tam <- function(fit) list(a = fit$B[, 2, 1], d = -fit$xsi$xsi, sd = sqrt(fit$variance[1, 1]))

# The first fit warms up, unless it uses the whole budget.
seconds <- c()
while (length(seconds) <= repeats && sum(seconds) < budget) {
  seconds <- c(seconds, system.time(fit <- if (package == "mirt") fit_mirt() else fit_tam())[["elapsed"]])
}
if (length(seconds) > 1) seconds <- seconds[-1]
estimates <- if (package == "mirt") read_mirt(fit) else read_tam(fit)
numbers <- function(x) paste(sprintf("%.12g", x), collapse = ",")
writeLines(sprintf('{"seconds": [%s], "a": [%s], "d": [%s], "sd": %s}', numbers(seconds),
                   numbers(estimates$a), numbers(estimates$d), numbers(estimates$sd)), arguments[9])
