# Rscript peers.R PEER FAMILY FILE ROWS COLUMN...
# Prints the best time, the slopes and their standard errors; or nothing, if the
# peer is not installed. FILE holds the columns as doubles, one after another.
args <- commandArgs(trailingOnly = TRUE)
peer <- args[1]
family <- args[2]
package <- switch(peer, "R glm" = "stats", "glm.nb" = "MASS", peer)
if (!suppressMessages(requireNamespace(package, quietly = TRUE))) quit()

columns <- args[-(1:4)]
rows <- as.integer(args[4])
values <- readBin(args[3], "double", rows * length(columns))
d <- setNames(as.data.frame(matrix(values, rows)), columns)
slopes <- grep("^x", columns, value = TRUE)
groups <- intersect(c("g", "h"), columns)
response <- if ("n" %in% columns) "cbind(y, n - y)" else "y"
model <- function(...) as.formula(paste(response, "~", paste(slopes, collapse = "+"), ...))
random <- paste(sprintf("+ (1|%s)", groups), collapse = " ")
absorbed <- if ("z" %in% columns) "| f[z]" else if ("f" %in% columns) "| f"
if (peer == "fixest") fixest::setFixest_nthreads(0)

fit <- function() {
  switch(peer,
    "R glm" = coef(summary(glm(model(), family, d))),
    "glm.nb" = coef(summary(MASS::glm.nb(model(), d))),
    fixest = fixest::coeftable(
      if (family == "negative_binomial") {
        fixest::fenegbin(model(), d)
      } else {
        fixest::feglm(model(absorbed), d, family, notes = FALSE)
      },
      vcov = "iid"
    ),
    glmmTMB = coef(summary(glmmTMB::glmmTMB(
      model(random), d,
      family = if (family == "beta_binomial") glmmTMB::betabinomial() else family
    )))$cond,
    lme4 = coef(summary(if (family == "normal") {
      lme4::lmer(model(random), d, REML = FALSE)
    } else {
      lme4::glmer(model(random), d, family)
    }))
  )
}

times <- c()
while (length(times) < 3 && sum(times) < 5) {
  times <- c(times, system.time(table <- fit())[["elapsed"]])
}
cat(sprintf("%.12g", c(min(times), table[slopes, 1], table[slopes, 2])), "\n")
