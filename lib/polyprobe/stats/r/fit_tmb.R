# Fit a mixed model with a dispersion by glmmTMB. NULL if it does not converge.

# A block's parameters where its standard effects are independent, with this standard deviation.
# They are the logarithms of standard deviations, and then a triangle by rows.
tmb_start <- function(block, spread) {
    if (!block$structure %in% c("us", "diag")) {
        stop(block$structure, "() is not available for this family", call. = FALSE)
    }
    root <- spread * block_unit(block)
    spreads <- log(sqrt(rowSums(root^2)))
    if (block$structure == "diag") spreads else c(spreads, t(root / diag(root))[upper.tri(root)])
}

# The minimum of TMB's objective from `start`. Each round searches in the last one's units.
tmb_minimize <- function(objective, start, unit) {
    limits <- list(iter.max = 300, eval.max = 300)
    par <- start
    for (attempt in 1:4) {
        origin <- par
        deviance <- guarded(function(z) 2 * objective$fn(origin + c(unit %*% z)))
        gradient <- function(z) 2 * c(objective$gr(origin + c(unit %*% z)) %*% unit)
        found <- tryCatch(nlminb(0 * par, deviance, gradient, control = limits), error = identity)
        if (inherits(found, "error") || found$objective >= 1e30) return(NULL)
        par <- origin + c(unit %*% found$par)
        hessian <- optimHess(found$par, deviance, gradient)
        slopes <- list(gradient = gradient(found$par), hessian = hessian)
        if (is_minimum(slopes)) {
            covariance <- unit %*% covariance_from(hessian) %*% t(unit)
            return(list(par = par, objective = found$objective / 2, covariance = covariance))
        }
        # A search that cannot move has stalled, and another start is the quicker way.
        if (found$iterations < 2 || !all(is.finite(hessian))) return(NULL)
        axes <- eigen(hessian, symmetric = TRUE)
        unit <- unit %*% t(t(axes$vectors) / sqrt(pmax(abs(axes$values), 0.1)))
    }
    NULL
}

# glmmTMB starts from zeros, which an identity or inverse link cannot take. So glm gives a start.
tmb_search <- function(parsed, blocks, pooled, noise) {
    dispersion <- mean(pooled$weights * pooled$residuals^2)
    is_gamma <- pooled$family$family == "Gamma"
    parsed$parameters$beta[] <- pooled$coefficients
    parsed$parameters$betadisp[] <- if (is_gamma) -log(dispersion) else log(dispersion) / 2
    for (spread in c(0.5, 0.1, 2)) {
        theta <- unlist(lapply(blocks, tmb_start, spread))
        parsed$parameters$theta[] <- theta
        objective <- glmmTMB::fitTMB(parsed, doOptim = FALSE)
        others <- c(1, ifelse(tmb_is_spread(blocks), 1, pmax(abs(theta), 1)))
        unit <- block_diagonal(list(noise * fixed_unit(parsed$data.tmb$X), diag(others)))
        best <- suppressWarnings(tmb_minimize(objective, objective$par, unit))
        if (!is.null(best)) {
            objective$fn(best$par)
            return(c(best, list(b = objective$env$last.par[objective$env$random])))
        }
    }
    NULL
}

# Which of the random effects' parameters are standard deviations, and not correlations.
tmb_is_spread <- function(blocks) {
    unlist(lapply(blocks, function(block) seq_along(tmb_start(block, 1)) <= length(block$zt)))
}

# glmmTMB's model at the optimum that we found.
tmb_model <- function(parsed, best) {
    parsed$parameters$b[] <- best$b
    objective <- glmmTMB::fitTMB(parsed, doOptim = FALSE)
    if (!isTRUE(abs(objective$fn(best$par) - best$objective) < 1e-3)) return(NULL)
    optimum <- list(par = best$par, objective = best$objective, convergence = 0)
    parsed$se <- FALSE  # its own standard errors come from steps of 0.001, in any unit
    model <- glmmTMB::finalizeTMB(parsed, objective, optimum)
    stand_in <- diag(length(best$par))  # for a Hessian, which a singular fit could not invert
    model$sdr <- TMB::sdreport(objective, best$par, stand_in, skip.delta.method = TRUE)
    model$sdr$cov.fixed <- best$covariance
    dimnames(model$sdr$cov.fixed) <- rep(list(names(best$par)), 2)
    model
}

fit_tmb <- function(f, data, kept, family) {
    formula <- reformulas::expandDoubleVerts(as.formula(f))  # as lme4 reads ||
    formula <- as.formula(deparse1(formula), globalenv())
    # lme4 refuses random terms that no data could estimate, such as one with a single group.
    checks <- lme4::lmerControl(check.rankX = "ignore", check.scaleX = "ignore")
    suppressWarnings(do.call(lme4::lFormula, list(formula, data, subset = kept, control = checks)))
    control <- glmmTMB::glmmTMBControl(conv_check = "skip", eigval_check = FALSE)
    arguments <- list(formula, data, family, subset = kept, control = control, doFit = FALSE)
    parsed <- suppressMessages(do.call(glmmTMB::glmmTMB, arguments))
    inputs <- parsed$data.tmb
    start <- flat_start(inputs$X, inputs$yobs, family)
    pooled <- suppressWarnings(
        glm.fit(inputs$X, inputs$yobs, start = start, offset = inputs$offset, family = family)
    )
    noise <- sqrt(weighted.mean(pooled$residuals^2, pooled$weights))

    # TMB's own search for the groups' effects fails unless these are about as large as 1.
    blocks_in <- function(z) tmb_blocks(z, parsed$condList$reTrms$cnms, parsed$condReStruc)
    blocks <- blocks_in(inputs$Z)
    units <- lapply(blocks, function(block) noise / pmax(effect_sizes(block), 1e-100))
    by_column <- unlist(Map(function(unit, block) rep(unit, nrow(block$zt[[1]])), units, blocks))
    scaled <- parsed
    scaled$data.tmb$Z <- methods::as(inputs$Z %*% Matrix::Diagonal(x = by_column), "TsparseMatrix")
    best <- tmb_search(scaled, blocks_in(scaled$data.tmb$Z / noise), pooled, noise)
    if (is.null(best)) return(NULL)
    spreads <- which(names(best$par) == "theta")[tmb_is_spread(blocks)]
    best$par[spreads] <- best$par[spreads] + log(unlist(units))
    best$b <- best$b * by_column

    model <- tmb_model(parsed, best)
    if (!is.null(model)) model$noise <- noise
    model
}
