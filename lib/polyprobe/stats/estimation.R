# Find the maximum of a likelihood, and verify it. Each fit_ function gives NULL if it cannot.
# Optimizers and numerical derivatives take steps of a fixed size, so all work in standard units.

# Whether a Newton step would gain next to nothing, and no direction curves downwards.
# A flat direction passes: a singular fit has them.
is_minimum <- function(slopes) {
    if (is.null(slopes) || !all(is.finite(unlist(slopes)))) return(FALSE)
    axes <- eigen(slopes$hessian, symmetric = TRUE)
    along <- crossprod(axes$vectors, slopes$gradient)
    gain <- sum(along^2 / pmax(axes$values, 1e-2)) / 2
    gain < 1e-3 && min(axes$values) > -2e-3
}

# The parameters' covariance, from the deviance's Hessian. Flat directions are held fixed.
covariance_from <- function(hessian) {
    axes <- eigen(hessian, symmetric = TRUE)
    curved <- axes$values > 1e-6
    vectors <- axes$vectors[, curved, drop = FALSE]
    2 * vectors %*% (t(vectors) / axes$values[curved])
}

# Derivatives are taken per this step, since a large standard deviation is known only roughly.
step_at <- function(par) pmax(abs(par), 0.1)

# The gradient and Hessian of f at zero. numDeriv's steps are relative, so it is asked at one.
slopes_of <- function(f, size) {
    accuracy <- list(d = 0.02, r = 2)
    found <- numDeriv::genD(function(z) f(z - 1), rep(1, size), method.args = accuracy)$D
    hessian <- diag(size)
    hessian[upper.tri(hessian, TRUE)] <- found[-seq_len(size)]
    list(gradient = found[seq_len(size)], hessian = as.matrix(Matrix::forceSymmetric(hessian)))
}

# An optimizer will try values at which a model cannot be evaluated.
guarded <- function(f) function(par) {
    value <- tryCatch(suppressWarnings(as.numeric(f(par))), error = function(e) NaN)
    if (is.finite(value)) value else 1e30
}

block_diagonal <- function(matrices) as.matrix(Matrix::bdiag(matrices))

family_of <- function(name, link) do.call(name, list(link = link))

# ---- glm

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

# ---- lme4

# We judge convergence ourselves. lme4 skips that for a singular fit, or for many rows.
lme4_control <- function(is_linear, ...) {
    make <- if (is_linear) lme4::lmerControl else lme4::glmerControl
    make(calc.derivs = TRUE, check.conv.grad = "ignore", check.conv.hess = "ignore", ...)
}

plain_glmer <- function(f, data, kept, family) {
    formula <- as.formula(f, globalenv())
    do.call(lme4::glmer, list(formula, data, family, lme4_control(FALSE), subset = kept))
}

# The matrix that takes a block's parameters from standard units to lme4's.
parameter_unit <- function(block, covariance) {
    unit <- block_unit(block)
    size <- length(covariance@par)
    if (block$structure == "us") {
        lower <- c(lower.tri(unit, TRUE))
        return(kronecker(diag(nrow(unit)), unit)[lower, lower, drop = FALSE])
    }
    if (block$structure == "diag" && size == nrow(unit)) unit else diag(size)
}

lme4_unit <- function(blocks, covariances, x, is_linear) {
    units <- Map(parameter_unit, blocks, covariances)
    block_diagonal(if (is_linear) units else c(units, list(fixed_unit(x))))
}

lme4_parameters <- function(model) {
    par <- unlist(lapply(attr(model, "reCovs"), function(covariance) covariance@par))
    if (lme4::isLMM(model)) par else c(par, model@beta)
}

# Whether lme4's own fit can stand. It costs next to nothing, since lme4 has the derivatives.
lme4_is_settled <- function(model) {
    derivatives <- model@optinfo$derivs
    if (is.null(derivatives)) return(FALSE)
    x <- fixed_matrix(model)
    unit <- lme4_unit(blocks_of(model), attr(model, "reCovs"), x, lme4::isLMM(model))
    # Beyond these, lme4's and lmerTest's derivatives are not to be trusted.
    if (any(abs(log(svd(unit)$d)) > log(50)) || abs(log10(sigma(model))) > 4) return(FALSE)
    standard <- solve(unit, lme4_parameters(model))
    if (max(abs(standard)) > 100) return(FALSE)
    steps <- unit %*% diag(step_at(standard), length(standard))
    is_minimum(list(
        gradient = crossprod(steps, derivatives$gradient),
        hessian = crossprod(steps, derivatives$Hessian %*% steps)
    ))
}

# The lowest deviance from any of the starts, with its slopes, or NULL if that is no minimum.
minimize <- function(deviance, starts, lower, upper) {
    limits <- list(iter.max = 500, eval.max = 2000)
    descend <- function(start) {
        scale <- 1 / pmax(abs(start), 1)
        nlminb(start, deviance, scale = scale, lower = lower, upper = upper, control = limits)$par
    }
    found <- Filter(function(par) all(is.finite(par)), c(starts, lapply(starts, descend)))
    par <- found[[which.min(sapply(found, deviance))]]
    for (attempt in 1:3) {
        step <- step_at(par)
        around <- function(z) deviance(par + step * z)
        slopes <- slopes_of(around, length(par))
        if (deviance(par) < 1e30 && is_minimum(slopes)) return(c(slopes, list(par = par)))
        # bobyqa needs no gradient, so it also leaves a saddle.
        bounds <- list(lower = (lower - par) / step, upper = (upper - par) / step)
        search <- list(par = 0 * par, fn = around, control = list(rhobeg = 0.3, rhoend = 1e-7))
        par <- par + step * suppressWarnings(do.call(minqa::bobyqa, c(search, bounds)))$par
    }
    NULL
}

# The search has no bounds, since lme4's can trap it. A column's sign changes no covariance.
signs_for_bounds <- function(par, blocks, covariances) {
    sizes <- sapply(covariances, function(covariance) length(covariance@par))
    own <- split(par[seq_len(sum(sizes))], rep(seq_along(sizes), sizes))
    signs <- unlist(Map(function(block, values) {
        flips <- ifelse(values < 0, -1, 1)
        if (block$structure == "diag") return(flips)
        if (block$structure != "us") return(abs(flips))
        triangle <- lower.tri(diag(length(block$zt)), TRUE)
        column <- col(triangle)[triangle]
        flips[!duplicated(column)][column]
    }, blocks, own))
    c(signs, rep(1, length(par) - length(signs)))
}

# lmerTest's ingredients of Satterthwaite's df. They give the same df in any parameters.
with_satterthwaite <- function(model, devfun, par, steps) {
    state <- environment(devfun)
    last <- length(par) + 1
    sigma <- sigma(model)
    free <- nobs(model) - lme4::isREML(model) * ncol(fixed_matrix(model))
    move <- function(z) {
        devfun(par + c(steps %*% z[-last]))
        (sigma * exp(z[last]))^2
    }
    deviance <- function(z) {
        variance <- move(z)
        squares <- state$resp$wrss() + state$pp$sqrL(1)
        determinants <- state$pp$ldL2() + lme4::isREML(model) * state$pp$ldRX2()
        determinants + squares / variance + free * log(variance)
    }
    covariance <- function(z) move(z - 1) * c(state$pp$unsc())
    tested <- methods::as(model, "lmerModLmerTest")
    tested@sigma <- sigma
    tested@vcov_beta <- as.matrix(vcov(model))
    tested@vcov_varpar <- covariance_from(slopes_of(deviance, last)$hessian)
    jacobian <- numDeriv::jacobian(covariance, rep(1, last), method.args = list(d = 0.02))
    tested@Jac_list <- lapply(seq_len(last), function(i) matrix(jacobian[, i], length(model@beta)))
    devfun(par)  # the model shares this state
    attr(tested, "reCovs") <- attr(model, "reCovs")
    attr(tested, "upper") <- attr(model, "upper")
    tested
}

# lme4's own likelihood, searched in standard units. `earlier` is a fit to start from, or NULL.
fit_lme4 <- function(f, data, kept, family, reml, earlier) {
    is_linear <- family$family == "gaussian"
    arguments <- list(formula = as.formula(f, globalenv()), data = data, subset = kept)
    if (is_linear) {
        arguments$REML <- reml
        parsed <- do.call(lme4::lFormula, arguments)
        devfun <- do.call(lme4::mkLmerDevfun, parsed)
    } else {
        arguments$family <- family
        parsed <- do.call(lme4::glFormula, arguments)
    }
    random <- parsed$reTrms
    blocks <- split_blocks(random$Zt, random$cnms, random$Gp, lme4_structures(random$reCovs))
    unit <- lme4_unit(blocks, random$reCovs, parsed$X, is_linear)
    each <- lapply(random$reCovs, function(covariance) covariance@par)
    start <- unlist(each)
    variances <- seq_along(start)
    if (!is_linear) {
        devfun <- glmer_deviance(parsed, c(unit[variances, variances] %*% as.matrix(start)))
        start <- c(start, solve(unit, c(0 * start, attr(devfun, "beta")), tol = 0)[-variances])
    }
    starts <- list(start)
    if (!is.null(earlier)) starts <- c(starts, list(solve(unit, lme4_parameters(earlier), tol = 0)))

    is_free <- sapply(blocks, function(block) block$structure %in% c("us", "diag"))
    bounded <- which(rep(!is_free, lengths(each)))
    lower <- replace(rep(-Inf, length(start)), bounded, random$lower[bounded])
    upper <- replace(rep(Inf, length(start)), bounded, random$upper[bounded])
    deviance <- guarded(function(standard) devfun(c(unit %*% standard)))
    best <- minimize(deviance, starts, lower, upper)
    # Where the groups account for every row, the likelihood rises until rounding stops it.
    if (is.null(best) || max(abs(best$par[variances])) > 1e6) return(NULL)

    standard <- best$par
    for (i in which(random$lower == 0)) {  # an optimizer only comes near zero
        zeroed <- replace(standard, i, 0)
        if (abs(standard[i]) < 0.01 && deviance(zeroed) < deviance(standard) + 1e-6) {
            standard <- zeroed
        }
    }
    signs <- signs_for_bounds(standard, blocks, random$reCovs)
    par <- c(unit %*% (signs * standard))
    steps <- unit %*% diag(signs * step_at(best$par), length(par))
    optimum <- list(par = par, fval = devfun(par), conv = 0)
    if (!is_linear) attr(optimum, "derivs") <- glmer_derivatives(best$hessian, steps, variances)
    call <- as.call(c(if (is_linear) quote(lme4::lmer) else quote(lme4::glmer), arguments))
    model <- lme4::mkMerMod(environment(devfun), optimum, random, parsed$fr, call)
    if (is_linear) with_satterthwaite(model, devfun, par, steps) else model
}

# glmer's deviance, set up at the variances `start`, with first values of the fixed effects.
glmer_deviance <- function(parsed, start) {
    control <- lme4::glmerControl(tolPwrss = 1e-9)
    random <- parsed$reTrms
    # mkGlmerDevfun evaluates the model at once, which can fail at lme4's own start.
    theta <- unlist(lapply(random$reCovs, function(covariance) covariance@par))
    if (length(theta) == length(random$theta)) {
        parsed$reTrms$theta <- start + 0
        parsed$reTrms$Lambdat@x <- start[random$Lind]
    }
    devfun <- do.call(lme4::mkGlmerDevfun, c(parsed, list(nAGQ = 0L, control = control)))
    devfun(start)
    beta <- environment(devfun)$pp$beta(1)
    structure(lme4::updateGlmerDevfun(devfun, random), beta = beta)
}

# vcov() of a glmer fit inverts this Hessian. The variances are profiled out of it, since a
# singular fit's are flat and would make that fail.
glmer_derivatives <- function(hessian, steps, variances) {
    fixed <- covariance_from(hessian)[-variances, -variances, drop = FALSE]
    back <- backsolve(steps[-variances, -variances, drop = FALSE], diag(nrow(fixed)))
    information <- crossprod(back, 2 * solve(fixed) %*% back)
    whole <- block_diagonal(list(diag(mean(diag(information)), length(variances)), information))
    list(gradient = numeric(nrow(whole)), Hessian = whole)
}

# The ML fit of a model that was fitted by REML.
fit_by_ml <- function(model, f, data, kept) {
    refit <- tryCatch(
        suppressWarnings(lme4::refitML(model, force.calc.derivs = TRUE)),
        error = function(e) NULL
    )
    if (!is.null(refit) && lme4_is_settled(refit)) return(refit)
    suppressWarnings(suppressMessages(fit_lme4(f, data, kept, gaussian(), FALSE, model)))
}

# ---- glmmTMB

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
