# Fit a mixed model by lme4. NULL if it does not converge.
# With a slope on an uncentred predictor, such as the year, lme4 stops short and lmerTest's
# numerical derivatives triple the df. So an unsettled fit is redone here, in standard units.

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
