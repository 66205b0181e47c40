# Fit a generalised linear model. NULL if it does not converge.

# glm stops when the deviance hardly changes, which depends on the outcome's unit.
glm_is_settled <- function(model) {
    if (is.null(model)) return(FALSE)
    if (!model$rank) return(TRUE)  # an offset alone leaves nothing to estimate
    if (model$boundary) return(FALSE)
    family <- model$family
    mu <- model$fitted.values
    has_dispersion <- !family$family %in% c("binomial", "poisson")
    if (has_dispersion && max(abs(model$y - mu)) < 1e-10 * max(abs(model$y))) return(TRUE)
    root <- sqrt(model$prior.weights / family$variance(mu))
    pearson <- root * (model$y - mu)
    x <- model.matrix(model) * root * family$mu.eta(model$linear.predictors)
    dispersion <- if (has_dispersion) mean(pearson^2) else 1
    isTRUE(sum(qr.fitted(qr(x), pearson)^2) / dispersion < 1e-7)
}

# The coefficients that give every row the mean outcome, which any link allows.
flat_start <- function(x, y, family) {
    level <- if (NCOL(y) == 2) sum(y[, 1]) / sum(y) else mean(y)
    start <- qr.coef(qr(x), rep(family$linkfun(level), nrow(x)))
    ifelse(is.na(start), 0, start)
}

fit_glm <- function(f, data, kept, family) {
    arguments <- list(as.formula(f, globalenv()), family, data, subset = kept)
    attempt <- function(...) suppressWarnings(do.call("glm", c(arguments, list(...))))
    model <- tryCatch(attempt(), error = function(e) NULL)
    if (glm_is_settled(model)) return(model)
    x <- fixed_design(f, data, kept)
    y <- as.matrix(suppressWarnings(eval(str2lang(f)[[2]], data, globalenv())))[kept, ]
    model <- attempt(start = flat_start(x, y, family), control = list(epsilon = 1e-14, maxit = 500))
    if (glm_is_settled(model)) model
}
