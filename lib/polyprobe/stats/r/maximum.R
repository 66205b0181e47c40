# Verify that a likelihood is at its maximum.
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
