# Read a fitted model in the same way, whether lm, glm, lme4 or glmmTMB made it.

is_tmb <- function(model) inherits(model, "glmmTMB")
is_lme4 <- function(model) inherits(model, "merMod")

fixed_matrix <- function(model) {
    if (is_tmb(model) || is_lme4(model)) lme4::getME(model, "X") else model.matrix(model)
}

offset_of <- function(model) {
    frame <- model.frame(model)
    rowSums(cbind(numeric(nrow(frame)), model.offset(frame)))
}

response_of <- function(model) as.numeric(model.response(model.frame(model)))

# A block for each random term. `zt` has a matrix of groups by rows for each of its effects.
split_blocks <- function(zt, effects, starts, structures) {
    lapply(seq_along(effects), function(i) {
        size <- length(effects[[i]])
        rows <- function(j) zt[seq(starts[i] + j, starts[i + 1], by = size), , drop = FALSE]
        list(
            group = names(effects)[i],
            effects = effects[[i]],
            zt = lapply(seq_len(size), rows),
            structure = structures[i]
        )
    })
}

lme4_structures <- function(covariances) sub("Covariance.", "", sapply(covariances, class))

tmb_blocks <- function(z, effects, layout) {
    sizes <- sapply(layout, function(block) block$blockSize * block$blockReps)
    structures <- unname(sapply(layout, function(block) names(block$blockCode)))
    split_blocks(Matrix::t(z), effects, cumsum(c(0, sizes)), structures)
}

blocks_of <- function(model) {
    if (is_tmb(model)) {
        about <- model$modelInfo
        tmb_blocks(lme4::getME(model, "Z"), about$reTrms$cond$cnms, about$reStruc$condReStruc)
    } else if (is_lme4(model)) {
        structures <- lme4_structures(attr(model, "reCovs"))
        split_blocks(lme4::getME(model, "Zt"), model@cnms, model@Gp, structures)
    } else {
        list()
    }
}

covariances_of <- function(model) {
    if (is_tmb(model)) return(glmmTMB::VarCorr(model)$cond)
    if (is_lme4(model)) lme4::VarCorr(model) else list()
}

# Of the blocks that estimate any.
correlations_of <- function(model) {
    are_estimated <- vapply(blocks_of(model), function(block) block$structure != "diag", TRUE)
    lapply(unclass(covariances_of(model))[are_estimated], function(covariance) {
        spreads <- sqrt(diag(covariance))
        covariance / outer(spreads, spreads)
    })
}

group_sizes <- function(model) {
    blocks <- blocks_of(model)
    setNames(sapply(blocks, function(block) nrow(block$zt[[1]])), sapply(blocks, `[[`, "group"))
}

# The root mean square of each effect's predictor.
effect_sizes <- function(block) sapply(block$zt, function(zt) sqrt(sum(zt^2) / ncol(zt)))

# A block's effects, times this lower triangle, are uncorrelated and have a mean square of 1.
# In those standard units a fit is the same whatever the unit and the zero of each predictor.
block_unit <- function(block) {
    product <- function(i, j) sum(block$zt[[i]] * block$zt[[j]]) / ncol(block$zt[[i]])
    each <- seq_along(block$zt)
    gram <- outer(each, each, Vectorize(product))
    sizes <- effect_sizes(block)
    by_size <- diag(1 / ifelse(sizes > 0, sizes, 1), length(each))
    scaled <- by_size %*% gram %*% by_size
    if (block$structure != "us" || rcond(scaled) < 1e-13) return(by_size)
    by_size %*% t(chol(chol2inv(chol(scaled))))
}

# The same for the fixed effects, as an upper triangle.
fixed_unit <- function(x) {
    if (!ncol(x)) return(diag(0))
    backsolve(qr.R(qr(as.matrix(x), tol = 0)), diag(sqrt(nrow(x)), ncol(x)))
}

# A row's noise on the link's scale, against which a random effect is large or small.
noise_of <- function(model) {
    if (is_tmb(model)) model$noise else sigma(model)
}

# "variance", "correlation", or "" if it is not singular. lme4's own flag depends on the units.
why_singular <- function(model) {
    # glmmTMB works with logarithms, so it only comes near zero.
    tolerance <- if (is_tmb(model)) 2e-3 else 1e-4
    causes <- Map(function(block, covariance) {
        relative <- matrix(covariance, nrow(covariance)) / noise_of(model)^2
        unit <- block_unit(block)
        standard <- forwardsolve(unit, t(forwardsolve(unit, relative)))
        if (min(eigen(standard, symmetric = TRUE)$values) > tolerance^2) return(NULL)
        spreads <- sqrt(diag(relative)) * effect_sizes(block)
        if (min(spreads) <= tolerance) "variance" else "correlation"
    }, blocks_of(model), covariances_of(model))
    c(intersect(c("variance", "correlation"), unlist(causes)), "")[1]
}

# For each random effect, in the order of its variance: the fixed terms that can mimic it.
mimics <- function(model) {
    x <- scale(as.matrix(fixed_matrix(model)), center = FALSE)
    each <- unlist(lapply(blocks_of(model), `[[`, "zt"))
    lapply(each, function(zt) {
        if (nrow(zt) > ncol(x)) return(character())
        z <- t(as.matrix(zt))
        mimicked <- max(abs(qr.resid(qr(x), z))) < 1e-8 * max(abs(z))
        colnames(x)[mimicked & rowSums(abs(qr.coef(qr(x), z))) > 1e-6 * max(abs(z))]
    })
}

groups_of <- function(model) {
    as.character(unlist(lapply(blocks_of(model), function(b) rep(b$group, length(b$effects)))))
}

# A column for each variance and covariance: its share of the outcome's covariance matrix, times
# some arbitrary vectors. One model's random effects lie within another's if these columns do.
covariance_columns <- function(model) {
    probes <- matrix(sin(seq_len(3 * nobs(model))^2), ncol = 3)
    columns <- list(probes)  # the residual's
    for (block in blocks_of(model)) {
        zt <- block$zt
        times <- function(i, j) as.matrix(Matrix::t(zt[[i]]) %*% (zt[[j]] %*% probes))
        for (i in seq_along(zt)) for (j in seq_len(i)) {
            if (i == j || block$structure != "diag") {
                columns <- c(columns, list(times(i, j) + times(j, i)))
            }
        }
    }
    sapply(columns, c)
}

# Columns: estimate, se and df. Wald's tests have no df.
coefficient_table <- function(model) {
    if (is_tmb(model)) {
        estimates <- na.omit(glmmTMB::fixef(model)$cond)
        errors <- sqrt(diag(model$sdr$cov.fixed))[seq_along(estimates)]
        return(cbind(estimates, errors, rep(NA, length(estimates))))
    }
    table <- suppressWarnings(coef(summary(model)))
    df <- if ("Pr(>|z|)" %in% colnames(table)) NA else df.residual(model)
    if ("df" %in% colnames(table)) df <- table[, "df"]
    cbind(table[, 1:2, drop = FALSE], rep_len(df, nrow(table)))
}

fitted_values <- function(model) {
    if (!is_tmb(model)) return(as.numeric(fitted(model)))
    best <- model$fit$parfull
    fixed <- fixed_matrix(model) %*% best[names(best) == "beta"]
    random <- lme4::getME(model, "Z") %*% best[names(best) == "b"]
    family(model)$linkinv(as.numeric(fixed) + as.numeric(random) + offset_of(model))
}

# Deviance residuals, which glm and lme4 give by default and glmmTMB does not.
residual_values <- function(model) {
    if (!is_tmb(model)) return(as.numeric(residuals(model)))
    y <- response_of(model)
    mu <- fitted_values(model)
    sign(y - mu) * sqrt(pmax(family(model)$dev.resids(y, mu, 1), 0))
}

# Whether nothing but rounding is left over, so that a test would be a test of rounding.
is_exact <- function(model) {
    y <- response_of(model)
    max(abs(y - fitted_values(model))) < 1e-12 * max(abs(y)) + 1e-9 * sd(y)
}

# A factor whose groups each give one answer only. Its variance then has no finite estimate.
unanimous_groups <- function(frame, f) {
    y <- outcome_of(frame, 2)
    share <- if (ncol(y) == 2) y[, 1] / rowSums(y) else y[, 1]
    if (any(share > 0 & share < 1, na.rm = TRUE)) return(character())
    groups <- lapply(reformulas::findbars(as.formula(f)), function(bar) bar[[3]])
    agree <- function(group) {
        columns <- sapply(parts_of(as.formula(call("~", group))), deparse1)
        cells <- unique(cbind(frame[columns], share))
        !anyDuplicated(cells[columns])
    }
    vapply(Filter(agree, groups), deparse1, "")
}
